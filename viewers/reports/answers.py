"""An answer and the lines under it, as HTML. Text from users and models is always escaped."""

from collections.abc import Mapping
from html import escape
from itertools import groupby

from prunescope.core.local_paths import (
    shared_model,
)
from prunescope.core.words import changed_words, split_words
from prunescope.records.run import STAGES, Divergence, RunRecord
from prunescope.viewers.canvas.palette import PALETTE
from prunescope.viewers.reports import wording

_KL = "KL divergence from the unpruned model, along its answer. 0 means no change."


def marked_words(text: str, other: str) -> str:
    """``text``, with the words marked that do not line up with those of ``other``."""
    pairs, marked = zip(split_words(text), changed_words(text, other), strict=True), ""
    for changed, run in groupby(pairs, key=lambda pair: pair[1]):
        lead, part = _apart("".join(word for word, _ in run))
        marked += f"{lead}<mark>{part}</mark>" if changed else lead + part
    return marked


def answer_html(text: str, unpruned: RunRecord | None) -> str:
    if unpruned is None:
        return escape(text)
    words = text.removesuffix(wording.CUT_OFF)
    return marked_words(words, unpruned.answer) + text[len(words) :]


def clickable_words(unpruned: RunRecord, answers: Mapping[str, str]) -> str:
    """The unpruned answer. Each word has its number, and names the sides that changed it."""
    changed = {side: changed_words(unpruned.answer, text) for side, text in answers.items()}
    html = ""
    for index, word in enumerate(split_words(unpruned.answer)):
        (lead, part), lost = _apart(word), " ".join(s for s in changed if changed[s][index])
        focus = f' tabindex="0" role="button" data-changed="{lost}"' * bool(lost)
        html += f'{lead}<span data-word="{index}"{focus}>{part}</span>'
    return html + wording.CUT_OFF * (not unpruned.finished)


def verdict(
    run: RunRecord, unpruned: RunRecord | None, divergence: Divergence | None, *, recorded: bool
) -> str:
    """How one side did, in two lines to go under its answer."""
    counts, own = escape(wording.token_counts(run)), run.timings_ms
    time = f"{wording.duration(own.first_token)} to first token"
    mark = f'<i class="ps-recorded" title="{escape(_machine(run))}">recorded</i> ' * recorded
    if unpruned is None:
        return f"<p>{counts}</p><p>{_time_bar(run, run)}{mark}{time}</p>"
    if run.tokens.total != unpruned.tokens.total:  # it was given other tiles or frames
        counts += f", against {unpruned.tokens.total} unpruned"
    same, full = run.answer_ids == unpruned.answer_ids, unpruned.timings_ms
    badge = "= Same as unpruned" if same else "≠ Differs from unpruned"
    time += f", speed-up <b>{full.first_token / own.first_token:.2f}×</b>"
    if not (run.batched or unpruned.batched):  # a batch's time is nobody's latency
        time += f" (<b>{full.end_to_end / own.end_to_end:.2f}×</b> end to end"
        if run.tokens.generated != unpruned.tokens.generated:
            time += f", writing {run.tokens.generated} against {unpruned.tokens.generated}"
        time += ")"
    kl = f'<span title="{_KL}">KL <b>{divergence.mean_kl:.3f}</b></span> · ' if divergence else ""
    return (
        f'<p><span class="ps-badge {"ps-same" if same else "ps-differs"}">{badge}</span> '
        f'{kl}<span title="{counts}">{counts}</span></p>'
        f"<p>{_time_bar(run, unpruned)}{mark}{time}</p>"
    )


def rival(run: RunRecord, divergence: Divergence, unpruned: RunRecord) -> str:
    """One line on a smaller input, to go under the verdict on a cut before the encoder."""
    speedup = unpruned.timings_ms.first_token / run.timings_ms.first_token
    answer = escape(wording.shown_answer(run))
    return (
        f'<p class="ps-rival" title="{answer}">{wording.smaller_input(run)} instead '
        f"({run.tokens.kept} tokens): <b>{speedup:.2f}×</b> · KL <b>{divergence.mean_kl:.3f}</b> · "
        f"<i>{answer}</i></p>"
    )


def differences(pairs: Mapping[str, tuple[RunRecord, RunRecord]]) -> str:
    """``pairs`` gives each side's run and its unpruned run."""
    comparisons = [((side, run), ("Unpruned", full)) for side, (run, full) in pairs.items()]
    if len(pairs) == 2:
        first, second = ((side, run) for side, (run, _) in pairs.items())
        comparisons.insert(0, (first, second))
    return "".join(
        f"<h4>{name} against {other_name.replace('Un', 'un')}</h4><dl>"
        f"<dt>{name}</dt><dd>{marked_words(run.answer, other.answer)}</dd>"
        f"<dt>{other_name}</dt><dd>{marked_words(other.answer, run.answer)}</dd></dl>"
        for (name, run), (other_name, other) in comparisons
    )


def stage_times(runs: Mapping[str, RunRecord]) -> str:
    rows = "".join(
        f"<dt>{escape(name)}</dt><dd>{wording.stage_times(run)}</dd>" for name, run in runs.items()
    )
    return f'<dl>{rows}</dl><p class="ps-hint">{escape(_machine([*runs.values()][-1]))}</p>'


def _machine(run: RunRecord) -> str:
    return f"{shared_model(run.model)} on {run.hardware.name}, in {run.hardware.dtype}"


def _time_bar(run: RunRecord, unpruned: RunRecord) -> str:
    """The stages up to the first token, on a track as long as the unpruned run's."""
    longest = max(run.timings_ms.first_token, unpruned.timings_ms.first_token)
    parts = "".join(
        f'<i style="width:{getattr(run.timings_ms, stage) / longest:.1%};'
        f'background:{PALETTE["stages"][stage]}"></i>'
        for stage in STAGES[:-1]
    )
    return f'<span class="ps-time" title="{wording.stage_times(run)}">{parts}</span>'


def _apart(text: str) -> tuple[str, str]:
    """The white space at the start, and the rest as HTML."""
    return text.removesuffix(text.lstrip()), escape(text.lstrip())
