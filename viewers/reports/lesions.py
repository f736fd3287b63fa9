"""Recall on planted nodules and on a cohort's lesions, as text, HTML and a spreadsheet."""

from itertools import groupby

from prunescope.records.cohort import Cohort, CohortRow, Fate
from prunescope.records.lesions import LesionReport, Miss, Recall
from prunescope.records.study import FEWEST_INPUTS, Arm
from prunescope.records.tables import as_csv
from prunescope.viewers.markup import HTML, TableCell
from prunescope.viewers.reports.tables import percent, text_table
from prunescope.viewers.reports.wording import fate_of, verdict

_MOST_ROWS = 3000
_LEGEND = (
    "Voxels are counted as shares of each whole lesion. "
    "Recall is the share of a lesion's sampled voxels under tokens that are kept unmerged, and 0 "
    "if it was never sampled. Any is the share of lesions with at least one such token. Chance is "
    "what as many tokens would give at random, anywhere or in the body alone."
)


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


def recall_cells(cohort: Cohort) -> tuple[list[str], list[list[str]]]:
    def cells(row: CohortRow) -> list[tuple[str, str]]:
        hidden = [("Hidden, %", percent(row.hidden))] * (cohort.shared.get("sampling") == "mip")
        return [
            ("Recipe", row.setting),
            ("Size", row.size),
            ("Lesions", str(row.lesions)),
            ("Lesions sampled, %", percent(row.sampled)),
            ("Voxels sampled, %", percent(row.voxels_sampled)),
            ("Voxels kept, %", percent(row.voxels_kept)),
            ("Recall, %", percent(row.recall, row.interval)),
            ("Chance", percent(row.chance)),
            ("In the body", percent(row.chance_in_body)),
            ("Any, %", percent(row.any_kept, row.any_interval)),
            ("Chance", percent(row.chance_of_any)),
            ("KL", f"{row.kl:.3f}"),
            ("On air, %", percent(row.on_air)),
            *hidden,
        ]

    rows = list(map(cells, cohort.rows))
    return [title for title, _ in rows[0]], [[text for _, text in row] for row in rows]


def conclusion(cohort: Cohort) -> str:
    """Which recipe keeps most of the lesions of all sizes, in one sentence."""
    most = max(row.lesions for row in cohort.rows)
    best = max((row for row in cohort.rows if row.lesions == most), key=lambda row: row.recall)
    if not best.recall:
        return f"No recipe keeps any part of the {most} lesions unmerged."
    return (
        f"{best.setting} has the highest recall of the {most} lesions: "
        f"{percent(best.recall, best.interval)}%, where chance would give {percent(best.chance)}%."
    )


def about(cohort: Cohort) -> list[str]:
    count = sum(len(result.lesions) for result in cohort.cases)
    lines = [f"Lesions: {count}. Scans: {len(cohort.cases)}. Model: {cohort.model}.", _LEGEND]
    if not all(row.interval for row in cohort.rows):
        lines.append(f"An interval needs lesions in at least {FEWEST_INPUTS} scans.")
    if cohort.shared.get("sampling") == "mip":
        lines.append("Recall includes what is hidden behind brighter tissue in a slab.")
    if cohort.shared.get("sampling") == "mask":
        lines.append("The slices were chosen with the labels. A run without them could miss more.")
    return lines + [f"Left out {name!r}: {cause}" for name, cause in cohort.failed.items()]


def lesion_table(cohort: Cohort) -> str:
    """A click on a row's name picks ``CASE:LABEL``."""
    settings = [Arm(recipe).name for recipe in cohort.recipes]
    rows = [
        [
            TableCell(f"{result.case.name}: {lesion.name}", pick=f"{index}:{lesion.label}"),
            f"{lesion.diameter:.0f}",
            *(_fate_cell(lesion.fates[setting]) for setting in settings),
        ]
        for index, result in enumerate(cohort.cases)
        for lesion in result.lesions
    ]
    table = HTML.table(["Lesion", "mm", *settings], rows[:_MOST_ROWS], "ps-wordy")
    more = f"These are the first {_MOST_ROWS:,}. cohort.csv has all."
    return table + HTML.hints([more] * (len(rows) > _MOST_ROWS))


def as_spreadsheet(cohort: Cohort) -> bytes:
    """A row for each lesion and recipe."""
    counts = ["kept", "unmerged", "merged", "dropped", "never_encoded", "never_sampled", "hidden"]
    header = ["scan", "lesion", "diameter_mm", "x", "y", "z", "recipe", "fate", "recall", "chance"]
    rows = [
        [
            result.case.name,
            lesion.name,
            *(round(mm, 1) for mm in (lesion.diameter, *lesion.centre)),
            setting,
            fate_of(fate.coverage),
            *(round(share, 4) for share in (fate.recall, fate.chance)),
            *(getattr(fate.coverage, name) for name in counts),
            result.kl[setting],
        ]
        for result in cohort.cases
        for lesion in result.lesions
        for setting, fate in lesion.fates.items()
    ]
    return as_csv([*header, *(f"{name}_voxels" for name in counts), "kl"], rows)


def _fate_cell(fate: Fate) -> TableCell:
    found = fate.coverage
    text = fate_of(found) + f", recall {fate.recall:.0%}" * bool(found.sampled)
    return TableCell(text, title=verdict(found))
