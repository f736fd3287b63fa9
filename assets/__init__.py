"""The bundled examples, route presets and weights. CREDITS.md says who made the examples."""

from dataclasses import dataclass
from pathlib import Path

from prunescope.core.defaults import PAGE_QUESTION

FOLDER = Path(__file__).resolve().parent / "examples"
RECORDED = FOLDER.parent / "recorded"
THUMBNAILS = FOLDER.parent / "thumbnails"
ROUTE_SEARCHES = FOLDER.parent / "routes"
QVS_FILE = "qvs.safetensors"
PLAIN_QUESTION = "What is shown?"


@dataclass(frozen=True)
class Example:
    title: str
    file: str
    question: str
    mask: str | None = None
    point: tuple[float, float, float, float] | None = None

    @property
    def path(self) -> Path:
        return FOLDER / self.file

    @property
    def thumbnail(self) -> str:
        """The name of its file in `THUMBNAILS`."""
        return f"{self.file.partition('.')[0]}.jpg"


EXAMPLES = (
    Example("Coffee", "coffee.png", PLAIN_QUESTION),
    Example("Cat", "cat.png", "What colour are the cat's eyes?"),
    Example("Rocket", "rocket.jpg", "What is shown? Answer in one sentence."),
    Example("Coins", "coins.png", "What is shown, and how is it arranged?"),
    Example("Writing", "handwriting.png", "What is written here?"),
    Example("Page", "guide.pdf", PAGE_QUESTION),
    Example("Clip", "cockatoo.mp4", "What does the bird do?"),
    Example("Chest CT", "chest_ct.nii.gz", "Which part of the body does this scan show?"),
    Example(
        "CT with labels", "chest_ct.nii.gz", "Which organs are shown?", "chest_ct_labels.nii.gz"
    ),
    Example("Nodule", "lidc_0001", "Is there a nodule?", point=(56.2, 86.3, -115.9, 23.4)),
)

KNOWLEDGE_EXAMPLES = (
    Example("The cat's name", "cat.png", "What is this cat's name?"),
    Example("The rocket's payload", "rocket.jpg", "Which satellite did this carry?"),
    Example("The coins' origin", "coins.png", "Where were these found?"),
    Example("No passage needed", "cat.png", "Is this a cat? Answer with one word."),
)

QUESTIONS = FOLDER / "questions.csv"
PASSAGES = FOLDER / "passages.jsonl"


@dataclass(frozen=True)
class RoutePreset:
    """The winner of a search in docs/routes.md, and the weights that it was found for."""

    model: str
    fingerprint: str
    encoder: str


_SMOLVLM2_256M = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", "9c9474d57a65705592944e6a9a946fed"
ROUTE_PREFIX = "route:"
ROUTE_PRESETS = {
    "smolvlm2-256m-shared": RoutePreset(*_SMOLVLM2_256M, "skip:7,10"),
    "smolvlm2-256m-ocr": RoutePreset(*_SMOLVLM2_256M, "skip:7,9"),
}


def weight_folders() -> list[Path]:
    return sorted(path.parent for path in FOLDER.parent.glob(f"weights/*/{QVS_FILE}"))
