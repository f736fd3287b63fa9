"""Runs side by side: their answers, their costs, a benchmark, and what became of each label."""

import io
from collections.abc import Mapping, Sequence
from statistics import median

from matplotlib.figure import Figure

from prunescope.core.words import edit_score, is_long_answer, plain_text
from prunescope.records.bench import Bench, BenchRow
from prunescope.records.run import Coverage, Divergence, RunRecord
from prunescope.viewers.figures.overlays import rendered
from prunescope.viewers.markup import HTML, REPORTS, data_url
from prunescope.viewers.reports import wording
from prunescope.viewers.reports.tables import Cells, filled_columns

ABOUT_TIMES = "Speed-ups are to the first token. A shared stage counts as the time it first took."
_LONGEST_QUOTE = 40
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
            "finished": run.finished,
            "edit_score": edit_score(run.answer, unpruned.answer),
            "kl": kl,
            "first_token_ms": run.timings_ms.first_token,
            "end_to_end_ms": run.timings_ms.end_to_end if run.has_latency else None,
            "speedup": unpruned.timings_ms.first_token / run.timings_ms.first_token,
            "reused": " ".join(run.reused),
            "batched": " ".join(run.batched),
            "drafted": bool(run.drafted),
        }

    kls = [*(divergence.mean_kl for divergence in divergences), 0.0]
    return list(map(row, [*runs, unpruned], kls))


def run_html(run: RunRecord, figure: Figure | None) -> str:
    facts = f"{wording.token_counts(run)}. {wording.stage_times(run).capitalize()}."
    return REPORTS.notebook(_picture(figure), REPORTS.exchange(run), [facts, *run.input.notes])


def comparison_cells(
    runs: Sequence[tuple[RunRecord, Divergence]],
    rivals: Sequence[tuple[RunRecord | None, Divergence | None]],
    unpruned: RunRecord,
) -> Cells:
    """A row for each run and any rival. A long answer gives way to its start and its edit score."""
    is_long = is_long_answer(unpruned.answer)

    def row(name: str, run: RunRecord, kl: float) -> dict[str, str]:
        answer, score = wording.shown_answer(run), edit_score(run.answer, unpruned.answer)
        return {
            "": name,
            "Encoded": str(run.tokens.encoded),
            "Kept": str(run.tokens.kept),
            "Layer average": f"{run.tokens.layer_average:.0f}",
            "Answer": plain_text(answer)[:_LONGEST_QUOTE] + wording.CUT_OFF if is_long else answer,
            **(
                {"Edit score": f"{score:.1%}" + " (cut off)" * (not run.finished)}
                if is_long
                else {}
            ),
            "KL": f"{kl:.3f}",
            "Speed-up": f"{unpruned.timings_ms.first_token / run.timings_ms.first_token:.2f}×",
        }

    rows = []
    for number, ((run, divergence), (rival, gap)) in enumerate(zip(runs, rivals, strict=True), 1):
        rows.append(row(f"{number}  {wording.recipe_name(run)}", run, divergence.mean_kl))
        if rival and gap:
            rows.append(row("   A smaller input instead", rival, gap.mean_kl))
    rows.append(row(wording.baseline_name(unpruned, runs[0][0]), unpruned, 0))
    return list(rows[0]), [list(row.values()) for row in rows]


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
        row = {"Label": same_label[0].name, "Sampled": wording.shares_of(same_label[0])["sampled"]}
        for side, found in zip(sides, same_label, strict=True):
            row[f"{side} verdict"], shares = wording.fate_of(found), wording.shares_of(found)
            row |= {f"{side} {fate}": shares.get(fate, "–") for fate in _FATES}
        rows.append(row)
    hint = "A verdict is of the whole label, and the shares after it are of what was sampled."
    return HTML.hints([hint]) + HTML.table(*filled_columns(rows))


def bench_cells(bench: Bench) -> Cells:
    def row(own: BenchRow) -> list[str]:
        stock = bench.stock
        return [
            own.name,
            wording.duration(median(own.first_token_ms)),
            _speedup(stock.first_token_ms, own.first_token_ms),
            f"{1000 * (bench.new_tokens - 1) / median(_decoding(own)):.1f}",
            _speedup(_decoding(stock), _decoding(own)),
            wording.duration(median(own.end_to_end_ms)),
            _speedup(stock.end_to_end_ms, own.end_to_end_ms),
        ]

    header = ["", "First token", "Speed-up", "Tokens/s", "Speed-up", "End to end", "Speed-up"]
    return header, [row(own) for own in (bench.stock, *bench.ours)]


def about_bench(bench: Bench) -> str:
    hardware, rounds = bench.hardware, len(bench.stock.first_token_ms)
    return (
        f"{bench.input!r}: {bench.visual_tokens} visual tokens in, {bench.new_tokens} tokens out. "
        f"{bench.model} in {hardware.dtype} on {hardware.name}, {hardware.threads} threads. "
        f"The median of {rounds} after a warm-up, with the range in brackets. "
        "A cold run has nothing cached."
    )


def _decoding(row: BenchRow) -> list[float]:
    return [end - first for first, end in zip(row.first_token_ms, row.end_to_end_ms, strict=True)]


def _speedup(stock: Sequence[float], own: Sequence[float]) -> str:
    ratios = [theirs / ours for theirs, ours in zip(stock, own, strict=True)]
    spread = f" ({min(ratios):.2f}–{max(ratios):.2f})" if len(set(ratios)) > 1 else ""
    return f"{median(ratios):.2f}×{spread}"
