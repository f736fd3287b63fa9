"""Tells a public benchmark by its columns or its file's name, since each has its own metric."""

import re
from collections.abc import Sequence
from pathlib import Path

from prunescope.questions.columns import Cells
from prunescope.questions.rows import SHARD
from prunescope.records.tables import plain

# A metric, the names of its benchmarks, and sets of `plain` headings that only they have.
_LAYOUTS = (
    ("pope", "pope", ("imagesource category", "questionid image text label")),
    ("mme", "mme", ()),
    ("vqa", "textvqa|okvqa|vizwiz", ("questiontokens", "ocrtokens")),
    ("vqav2", "vqav2", ("multiplechoiceanswer",)),
    ("exact", "gqa", ("fullanswer", "isbalanced", "imageid typesstructural")),
    ("anls", "docvqa|infovqa|infographicvqa", ("questionid docid", "ucsfdocumentid")),
    ("relaxed", "chartqa", ("imgname query label",)),
)
_IN_NAME = re.compile(r"(?:pope_(random|popular|adversarial)|_(human|augmented))$", re.IGNORECASE)


def metric_of(path: Path, headings: Sequence[str], rows: Sequence[Cells]) -> str:
    """Nothing for a file of the user's own. ``rows`` are by role."""
    have = set(map(plain, headings))
    if have & {"media", "scoring"}:
        return ""

    def values(role: str) -> set[str]:
        return {str(row[role]).casefold().rstrip(".") for row in rows if role in row}

    if values("answer_type") & {"open", "closed"}:
        return "medical"
    yes_or_no = values("answers") <= {"yes", "no"}
    if yes_or_no and all(text.endswith("please answer yes or no") for text in values("question")):
        return "mme"
    if values("capability") & {"human_test", "augmented_test"}:
        return "relaxed"
    # A Parquet file from a hub is named for its split, and a folder above it for the benchmark.
    names = path.absolute().parts[-3 if SHARD.search(path.name) or not path.is_file() else -1 :]
    possible = [one for one in _LAYOUTS if yes_or_no or one[0] not in ("pope", "mme")]
    for metric, _, signs in possible:
        if any(set(sign.split()) <= have for sign in signs):
            return metric
    for metric, name, _ in possible:
        if re.search(rf"(?<![a-z])(?:{name})(?![a-z])", " ".join(names).lower()):
            return metric
    return ""


def category_in_name(path: Path, metric: str) -> str | None:
    """POPE and ChartQA give each category a file of its own."""
    found = _IN_NAME.search(path.stem) if metric in ("pope", "relaxed") else None
    return found[1] or found[2] if found else None
