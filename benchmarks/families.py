"""Runs ``prunescope check`` on a small checkpoint of every image-text type in transformers.

The weights are random, so a pass says that a family's code is handled, and nothing of its answers.
"""

import argparse
import re
import shutil
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from benchmarks.shrinking import save_shrunk
from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor
from prunescope.engine import Engine
from prunescope.studies.check import check_model
from scripts.tiny import FAMILIES, save_tiny

_hf: Any = transformers
_PAGE = Path(__file__).resolve().parent.parent / "docs" / "models.md"
# The marks of scripts.reference, which leaves this page alone: the table takes minutes to make.
_BETWEEN_MARKS = re.compile(r"(?<=<!-- generated -->\n).*?(?=<!-- end -->)", re.DOTALL)
_VERDICTS = _PASSES, _REFUSED, _FAILS, _UNBUILT = (
    "Passes",
    "Refused",
    "Fails",
    "Could not be built small",
)
_OBSTACLES = {
    "timm": "its encoder needs `timm`, which is not installed",
    "does not have a chat template": "its processor takes no chat template",
    "Nested images are only supported": "its processor takes no chat template",
}
"""Why a type could not be built, by words in the error."""
_LEAST_CHANGE = 0.01  # of a logit between two pictures, well above what the check tolerates


class Outcome(NamedTuple):
    verdict: str
    reason: str = ""
    """Shared by the types in one row of the table."""
    detail: str = ""
    """For the terminal only."""


def build(kind: str, folder: Path) -> None:
    """Leaves a ``folder`` only if the stock model works, so that any which exists can be reused."""
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch) / kind
        save = save_tiny if kind in FAMILIES else save_shrunk
        save(kind, draft)
        processor = _hf.AutoProcessor.from_pretrained(draft)
        model = _hf.AutoModelForImageTextToText.from_pretrained(draft)
        first, second = (_stock_logits(processor, model, seed) for seed in (0, 1))
        if not (first - second).abs().max() > _LEAST_CHANGE:
            raise ValueError("the logits do not depend on the picture")
        shutil.move(draft, folder)


def _stock_logits(processor: Any, model: Any, seed: int) -> torch.Tensor:
    """Of the first token that ``generate`` writes about a picture of random colours."""
    colours = np.random.default_rng(seed).integers(256, size=(4, 6, 3), dtype=np.uint8)
    picture = Image.fromarray(colours).resize((600, 400))
    content = [{"type": "image", "image": picture}, {"type": "text", "text": "What is this?"}]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    ).to(model.dtype)  # Llama 4's pixels come in bfloat16
    output = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=3,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logits: torch.Tensor = output.logits[0]
    return logits


def check(folder: Path) -> Outcome:
    try:
        findings = list(check_model(Engine.open(str(folder), "cpu"), Monitor()))
    except InputError as error:
        return Outcome(_REFUSED, _cause(str(error)), str(error))
    except Exception as error:
        return Outcome(_FAILS, "the check crashes", _summary(error))
    if failed := [one for one in findings if not one.passed]:
        subjects = "; ".join(one.subject for one in failed)
        return Outcome(_FAILS, subjects, "; ".join(one.detail for one in failed))
    return Outcome(_PASSES)


def _cause(message: str) -> str:
    """Without the model's name and the details, so that types refused alike share a row."""
    cause = re.sub(r"^Cannot load the model '.*?': (its family .*? our check, as )?", "", message)
    return cause.partition(" (")[0].rstrip(".")


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def outcome_of(kind: str, folder: Path) -> Outcome:
    try:
        if not folder.exists():
            build(kind, folder)
    except Exception as error:  # whatever a family's own code raises
        message = f"{error} {error.__cause__}"
        known = (reason for words, reason in _OBSTACLES.items() if words in message)
        return Outcome(_UNBUILT, next(known, ""), _summary(error))
    return check(folder)


def table(outcomes: Mapping[str, Outcome]) -> str:
    rows: dict[tuple[str, str], list[str]] = {}
    for kind, outcome in sorted(outcomes.items()):
        rows.setdefault((outcome.verdict, outcome.reason), []).append(f"`{kind}`")
    lines = ["| Outcome | Count | Types |", "| --- | --- | --- |"]
    for verdict, reason in sorted(rows, key=lambda row: (_VERDICTS.index(row[0]), row[1])):
        kinds = rows[verdict, reason]
        label = (f"{verdict}: {reason}" if reason else verdict).replace("|", r"\|")
        lines.append(f"| {label} | {len(kinds)} | {', '.join(kinds)} |")
    return "\n".join(lines) + "\n"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", metavar="TYPE", help="default: all")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the checkpoints here, and reuse them"
    )
    parser.add_argument("--write", action="store_true", help="put the table in docs/models.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.types) - set(MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES):
        parser.error(f"not an image-text type in transformers: {', '.join(sorted(unknown))}")
    if arguments.write and arguments.types:
        parser.error("--write needs every type, so name none")
    if arguments.write and not _BETWEEN_MARKS.search(_PAGE.read_text(encoding="utf-8")):
        parser.error("docs/models.md has no marks for the table")
    return arguments


def main() -> None:
    arguments = _arguments()
    warnings.simplefilter("ignore")
    _hf.logging.set_verbosity(_hf.logging.CRITICAL)
    _hf.logging.disable_progress_bar()
    outcomes = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = (arguments.keep or Path(scratch)).resolve()
        root.mkdir(parents=True, exist_ok=True)
        for kind in arguments.types or MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            outcomes[kind] = outcome_of(kind, root / kind)
            print(f"{kind:<24}", ": ".join(filter(None, outcomes[kind])), flush=True)
    if arguments.write:
        page = _BETWEEN_MARKS.sub(lambda _: table(outcomes), _PAGE.read_text(encoding="utf-8"))
        _PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
