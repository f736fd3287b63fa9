"""Runs side by side: their answers, their costs, and what became of each label."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from prunescope.records.run import Coverage, Divergence, RunRecord
from prunescope.viewers.figures.overlays import rendered
from prunescope.viewers.markup import HTML, REPORTS, data_url
from prunescope.viewers.reports import wording
from prunescope.viewers.reports.formatting import Cells, filled_columns
from prunescope.viewers.reports.verdicts import fate_of, shares_of

ABOUT_TIMES = "Speed-ups are to the first token. A shared stage counts as the time it first took."
_FATES = ("kept", "unmerged", "merged", "dropped", "never encoded", "hidden", "chance")


def comparison_rows(
    runs: Sequence[RunRecord], unpruned: RunRecord, divergences: Sequence[Divergence]
) -> list[dict[str, object]]:
    def row(run: RunRecord, kl: float) -> dict[str, object]:
        return {
            "method": run.recipe.method,
            "budget": None if run is unpruned else run.recipe.budget,
            "encoder": run.recipe.encoder,
            "total": run.tokens.total,
            "encoded": run.tokens.encoded,
            "kept": run.tokens.kept,
            "layer_average": run.tokens.layer_average,
            "answer": run.answer,
            "same_as_unpruned": run.answer_ids == unpruned.answer_ids,
            "kl": kl,
            "first_token_ms": run.timings_ms.first_token,
            "end_to_end_ms": None if run.batched else run.timings_ms.end_to_end,
            "speedup": unpruned.timings_ms.first_token / run.timings_ms.first_token,
            "reused": " ".join(run.reused),
            "batched": " ".join(run.batched),
        }

    kls = [*(divergence.mean_kl for divergence in divergences), 0.0]
    return list(map(row, [*runs, unpruned], kls))


def run_html(run: RunRecord, figure: Figure | None) -> str:
    facts = f"{wording.token_counts(run)}. {wording.stage_times(run).capitalize()}."
    return REPORTS.notebook(_picture(figure), REPORTS.exchange(run), [facts, *run.input.notes])


def comparison_cells(runs: Sequence[RunRecord], rows: Sequence[Mapping[str, Any]]) -> Cells:
    """``rows`` are those of ``runs`` and then the unpruned one. Any rival follows its run."""
    names = [*(f"{n}  {wording.recipe_name(run)}" for n, run in enumerate(runs, 1)), "Unpruned"]
    own = "{encoded}", "{kept}", "{layer_average:.0f}", "{answer}", "{kl:.3f}", "{speedup:.2f}×"
    rival = *["{rival_encoded}"] * 3, "{rival_answer}", "{rival_kl:.3f}", "–"
    cells = []
    for name, row in zip(names, rows, strict=True):
        cells.append([name, *(form.format(**row) for form in own)])
        if row.get("rival_encoded"):
            cells.append(["   A smaller input instead", *(form.format(**row) for form in rival)])
    return ["", "Encoded", "Kept", "Layer average", "Answer", "KL", "Speed-up"], cells


def comparison_html(cells: Cells, notes: Sequence[str], figure: Figure | None) -> str:
    return REPORTS.notebook(_picture(figure), HTML.table(*cells), [ABOUT_TIMES, *notes])


def _picture(figure: Figure | None) -> str | None:
    if figure is None:
        return None
    rendered(figure).save(content := io.BytesIO(), "PNG")
    return data_url(content.getvalue(), "image/png")


def cost_table(runs: Mapping[str, RunRecord], divergences: Mapping[str, Divergence]) -> str:
    def figures(name: str, run: RunRecord) -> dict[str, str]:
        cost, kl = run.cost, divergences.get(name)
        return {
            "Visual tokens encoded": str(run.tokens.encoded),
            "Visual tokens asked for": str(run.tokens.asked),
            "Visual tokens delivered": str(run.tokens.kept),
            "Visual tokens, mean over layers": f"{run.tokens.layer_average:.1f}",
            "KV cache of the prompt": f"{cost.kv_cache_bytes / 1e6:.1f} MB",
            "Encoder GFLOP (estimate)": f"{cost.estimated_encoder_flops / 1e9:,.1f}",
            "Prefill GFLOP (estimate)": f"{cost.estimated_prefill_flops / 1e9:,.1f}",
            "KL from unpruned, first token": f"{kl.first_token_kl:.3f}" if kl else "–",
            "KL, mean along the unpruned answer": f"{kl.mean_kl:.3f}" if kl else "–",
        }

    columns = [figures(name, run) for name, run in runs.items()]
    rows = [[measure, *(column[measure] for column in columns)] for measure in columns[0]]
    return HTML.table(["", *runs], rows)


def coverage_table(sides: Mapping[str, list[Coverage]]) -> str:
    """Each label's verdict on each side, with the verdict's own figures."""
    rows = []
    for same_label in zip(*sides.values(), strict=True):
        row = {"Label": same_label[0].name, "Sampled": shares_of(same_label[0])["sampled"]}
        for side, found in zip(sides, same_label, strict=True):
            row[f"{side} verdict"], shares = fate_of(found), shares_of(found)
            row |= {f"{side} {fate}": shares.get(fate, "–") for fate in _FATES}
        rows.append(row)
    hint = "A verdict is of the whole label, and the shares after it are of what was sampled."
    return HTML.hints([hint]) + HTML.table(*filled_columns(rows))
