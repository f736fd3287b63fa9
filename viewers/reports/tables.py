"""Small HTML reports on runs. Text from users, files and models is always escaped."""

from collections.abc import Iterable, Mapping
from html import escape

from prunescope.records.run import Coverage, Divergence, RunRecord
from prunescope.viewers.reports.verdicts import fate_of, shares_of

_FATES = ("kept", "unmerged", "merged", "dropped", "never encoded", "hidden", "chance")


def cost_table(runs: Mapping[str, RunRecord], divergences: Mapping[str, Divergence]) -> str:
    def figures(name: str, run: RunRecord) -> dict[str, str]:
        cost, divergence = run.cost, divergences.get(name)
        return {
            "Visual tokens encoded": str(run.tokens.encoded),
            "Visual tokens asked for": str(run.tokens.asked),
            "Visual tokens delivered": str(run.tokens.kept),
            "Visual tokens, mean over layers": f"{run.tokens.layer_average:.1f}",
            "KV cache of the prompt": f"{cost.kv_cache_bytes / 1e6:.1f} MB",
            "Encoder GFLOP (estimate)": f"{cost.estimated_encoder_flops / 1e9:,.1f}",
            "Prefill GFLOP (estimate)": f"{cost.estimated_prefill_flops / 1e9:,.1f}",
            "KL from unpruned, first token": f"{divergence.first_token_kl:.3f}"
            if divergence
            else "–",
            "KL, mean along the unpruned answer": f"{divergence.mean_kl:.3f}"
            if divergence
            else "–",
        }

    columns = [figures(name, run) for name, run in runs.items()]
    rows = [[measure, *(column[measure] for column in columns)] for measure in columns[0]]
    return html_table(["", *runs], rows)


def coverage_table(sides: Mapping[str, list[Coverage]]) -> str:
    """Each label's verdict on each side, with the verdict's own figures."""
    header = ["Label", "Sampled"]
    for side in sides:
        header += [f"{side} verdict", *(f"{side} {fate}" for fate in _FATES)]
    rows = []
    for same_label in zip(*sides.values(), strict=True):
        rows.append([same_label[0].name, shares_of(same_label[0])["sampled"]])
        for found in same_label:
            shares = shares_of(found)
            rows[-1] += [fate_of(found), *(shares.get(fate, "–") for fate in _FATES)]
    used = [at for at in range(len(header)) if any(row[at] != "–" for row in rows)]
    table = html_table([header[at] for at in used], [[row[at] for at in used] for row in rows])
    hint = "A verdict is of the whole label, and the shares after it are of what was sampled."
    return f'<p class="ps-hint">{hint}</p>{table}'


def html_table(header: Iterable[str], rows: Iterable[list[str]]) -> str:
    return framed_table(
        header, (text_cells("th", row[:1]) + text_cells("td", row[1:]) for row in rows)
    )


def framed_table(header: Iterable[str], rows: Iterable[str], style: str = "") -> str:
    """``header`` is text, and each of ``rows`` is the HTML of its cells."""
    head, body = text_cells("th", header), "".join(f"<tr>{row}</tr>" for row in rows)
    classes = f"ps-table {style}".strip()
    return (
        f'<div class="{classes}" tabindex="0">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def text_cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
