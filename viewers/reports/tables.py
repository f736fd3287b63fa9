"""Small HTML reports on runs: what they cost, and what became of each label."""

from collections.abc import Mapping

from prunescope.records.run import Coverage, Divergence, RunRecord
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports.formatting import filled_columns
from prunescope.viewers.reports.verdicts import fate_of, shares_of

_FATES = ("kept", "unmerged", "merged", "dropped", "never encoded", "hidden", "chance")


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
