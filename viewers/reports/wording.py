"""The phrases for runs and verdicts, on the page, in figures and on the command line.

viewers/canvas/verdict.js words a verdict alike.
"""

import math

from prunescope.core.layout import layout_kind
from prunescope.core.local_paths import shared_model
from prunescope.core.recipe import crop_text
from prunescope.core.words import edit_score, is_long_answer
from prunescope.media.document import pages_name
from prunescope.media.sampling import Sample
from prunescope.records.run import STAGES, Coverage, RunRecord
from prunescope.records.skip import SkipAnswer

CUT_OFF = " …"
_MOST_LISTED = 96
RESEARCH_ONLY = "For research use only. Not for diagnosis."


def recipe_name(run: RunRecord) -> str:
    recipe = run.recipe
    return recipe.title + (f" + encoder {recipe.encoder}" if recipe.encoder else "")


def token_counts(run: RunRecord, unpruned: RunRecord | None = None) -> str:
    tokens = run.tokens
    text = f"{tokens.kept} of {tokens.total} tokens"
    if tokens.asked != tokens.kept:
        text += f" ({tokens.asked} asked for)"
    if tokens.encoded != tokens.total:
        text += (
            ", no others encoded"
            if tokens.encoded == tokens.kept
            else f", {tokens.encoded} encoded"
        )
    if round(tokens.layer_average) != tokens.kept:
        text += f", {tokens.layer_average:.0f} on average over layers"
    if unpruned and unpruned.tokens.total != tokens.total:  # it was given other tiles or frames
        text += f", against {unpruned.tokens.total} unpruned"
    return text


def baseline_name(unpruned: RunRecord, run: RunRecord) -> str:
    """The unpruned run's name, with its size if it had to be smaller than the run."""
    if run.tokens.total <= unpruned.tokens.total:
        return "Unpruned"
    count, fewer = len(unpruned.input.frames), smaller_input(run).lower()
    size = fewer.replace("fewer", str(count)) if count < len(run.input.frames) else fewer
    return f"Unpruned on {size}"


def likeness(run: RunRecord, unpruned: RunRecord) -> tuple[bool, str]:
    """Whether the answer is the unpruned one, and a badge that says how far."""
    name = baseline_name(unpruned, run).lower()
    if run.answer_ids == unpruned.answer_ids:
        return True, f"= Same as {name}"
    if not is_long_answer(unpruned.answer):
        return False, f"≠ Differs from {name}"
    if (score := edit_score(run.answer, unpruned.answer)) == 1:
        return True, f"= Same words as {name}"
    return False, f"≠ Edit score {math.floor(1000 * score) / 10:.1f}%"


def machine(run: RunRecord) -> str:
    return f"{shared_model(run.model)} on {run.hardware.name}, in {run.hardware.dtype}"


def smaller_input(run: RunRecord) -> str:
    parts = {"image": "tiles", "video": "frames", "volume": "slices"}
    return f"Fewer {parts[layout_kind(run.input.kind)]}"


def shown_answer(run: RunRecord | SkipAnswer) -> str:
    return run.answer if run.finished else run.answer + CUT_OFF


def duration(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.2f} s" if milliseconds >= 1000 else f"{milliseconds:.0f} ms"


def stage_times(run: RunRecord) -> str:
    return ", ".join(
        f"{stage} {duration(getattr(run.timings_ms, stage))}"
        + (" (reused)" if stage in run.reused else "")
        + (" (batched)" if stage in run.batched else "")
        + (" (drafted)" if stage == "decode" and run.drafted else "")
        for stage in STAGES
    )


def what_is_seen(sample: Sample) -> str:
    frames, count, noun = sample.frames, len(sample.media), sample.media.frame_noun
    seen = f"{len(frames)} of {count} {noun}s: {_listed([*map(sample.media.label_of, frames)])}"
    if document := sample.media.document:
        seen = f"{pages_name(sample.media.pages)} of {document.count:,}"
    elif len(frames) == count:
        seen = f"all {count} {noun}s" if count > 1 else f"the one {noun}"
    elif sample.slabs:
        slabs = ", ".join(f"{first}–{last}" for first, last in sample.slabs)
        seen = f"the highest values in each slab of slices: {slabs}"
    if sample.box == (0, 0, *sample.media.size):
        return f"The model sees {seen}."
    crop = "the body, " * sample.crop_is_body + crop_text(sample.box)
    return f"The model sees {seen}. The crop is {crop}."


def _listed(labels: list[str]) -> str:
    return ", ".join(labels if len(labels) <= _MOST_LISTED else [*labels[:3], "…", labels[-1]])


def verdict(found: Coverage) -> str:
    sentence = f"{found.name} was {fate_of(found)}: {_details(found)}."
    return f"{sentence} {found.place}" if found.place else sentence


def fate_of(found: Coverage) -> str:
    """What became of the largest part of the whole label. It is "mostly" only for a majority."""
    shown = _fates(found) | {"kept": found.kept - found.hidden}
    parts = {"never sampled": found.never_sampled, "hidden": found.hidden, **shown}
    main = max(parts, key=parts.__getitem__)
    if parts[main] == found.size:
        return main
    return f"{'mostly' if 2 * parts[main] > found.size else 'partly'} {main}"


def shares_of(found: Coverage) -> dict[str, str]:
    """The verdict's figures: how much of the label was sampled, and the rest as shares of that."""
    unmerged = found.kept if found.unmerged is None else found.unmerged
    counts = _fates(found) | {"unmerged": unmerged, "hidden": found.hidden}
    shares = {name: _percent(count, found.sampled) for name, count in counts.items() if count}
    if found.chance is not None:
        shares["chance"] = _percent(round(1000 * found.chance), 1000)
    return {"sampled": _percent(found.sampled, found.size), **shares}


def _details(found: Coverage) -> str:
    if not found.sampled:
        nowhere = f"on no sampled {'frame' if found.event else 'slice'}"
        return f"it lies {'outside the crop' if found.cropped else nowhere}"
    shares = shares_of(found)
    parts = [f"{shares[fate]} {fate}" for fate in _fates(found) if fate in shares]
    if (unmerged := shares.get("unmerged")) != shares.get("kept"):
        parts[0] += f" ({unmerged or '0%'} unmerged)"
    text = f"of the {shares['sampled']} that was sampled, " * bool(found.never_sampled)
    text += ", ".join(parts)
    if "chance" in shares:
        text += f"; chance would keep {shares['chance']}"
    if "hidden" in shares:
        text += f"; brighter tissue in the slab hides {shares['hidden']}"
    return text


def _percent(part: int, whole: int) -> str:
    """Never 0% for a little, nor 100% for nearly all."""
    rounded = (200 * part + whole) // (2 * whole)
    if rounded in (0, 100) and 0 < part < whole:
        return "over 99%" if rounded else "under 1%"
    return f"{rounded}%"


def _fates(found: Coverage) -> dict[str, int]:
    return {
        "kept": found.kept,
        "merged": found.merged,
        "dropped": found.dropped - found.never_encoded,
        "never encoded": found.never_encoded,
    }
