"""The tables of recall on planted nodules."""

from itertools import groupby

from prunescope.records.lesions import LesionReport, Miss, Recall
from prunescope.viewers.reports.formatting import percent, text_table


def planted_tables(report: LesionReport, diameters: list[float]) -> str:
    sizes = [f"{diameter:g} mm" for diameter in diameters]
    recall = _recall_table(report.rows, sizes)
    if not report.whole_scan and report.shared.get("sampling") != "mip":
        return f"{recall}\n\n{_miss_table(report.sampling, sizes)}"
    first = report.rows[: len(sizes)]
    shares = ", ".join(f"{row.in_view or 0:.0%} at {row.diameter:g} mm" for row in first)
    return f"{recall}\n\nNodules whose centre shows in a frame that the model is given: {shares}."


def _recall_table(rows: list[Recall], sizes: list[str]) -> str:
    lines = []
    for setting, group in groupby(rows, lambda row: row.setting):
        first = (own := list(group))[0]
        by_size = [percent(row.recall, row.interval) for row in own]
        without = percent(max(row.without_nodule for row in own))  # larger ones reach more slices
        lines.append([setting, f"{first.tokens:.0f}", *by_size, without, percent(first.chance)])
    return text_table(["Kept unmerged, %", "Tokens", *sizes, "No nodule", "Chance"], lines)


def _miss_table(misses: list[Miss], sizes: list[str]) -> str:
    lines = []
    for at in range(0, len(misses), len(sizes)):
        first = (own := misses[at : at + len(sizes)])[0]
        scan = f"{first.scan}, {len(first.slices)} slices"
        above = (percent(miss.missed) for miss in own)
        whole = (percent(miss.missed_over_whole_scan) for miss in own)
        lines.append([f"{scan} as above", f"{first.gap_mm:.0f}", *above])
        lines.append([f"{scan} over all of it", f"{first.whole_scan_gap_mm:.0f}", *whole])
    return text_table(["On no sampled slice, %", "Gap, mm", *sizes], lines)
