"""Why an answer changed, and which tokens bring it back. docs/why.md has the methods."""

from dataclasses import dataclass, field

_LONGEST_QUOTE = 40


@dataclass(frozen=True)
class Word:
    """One word of the unpruned answer."""

    text: str
    """With the white space before it."""
    changed: bool
    """Whether the pruned answer lacks it."""
    evidence: list[float] = field(repr=False)
    """How much it rests on each of the N visual tokens. None is negative, and they sum to 1."""
    dropped_share: float
    """Of that evidence, on tokens that were not kept."""


@dataclass(frozen=True)
class ExplanationRecord:
    """A token that was merged into another counts as not kept, like one that was dropped."""

    words: list[Word]
    evidence: list[float] = field(repr=False)
    """For the changed words together, or for all words if none changed."""
    dropped_share: float
    chance_share: float
    """The share of tokens that were not kept, which is what a random choice drops on average."""

    @property
    def summary(self) -> str:
        changed = any(word.changed for word in self.words)
        subject = "the changed words" if changed else "the unpruned answer"
        return _sentence(subject, self.dropped_share, self.chance_share)


def word_summary(found: ExplanationRecord, word: Word) -> str:
    return _sentence(f"'{word.text.strip()}'", word.dropped_share, found.chance_share)


def _sentence(subject: str, dropped_share: float, chance_share: float) -> str:
    return (
        f"{dropped_share:.0%} of the evidence for {subject} lies on tokens that were not kept. "
        f"By chance it would be {chance_share:.0%}."
    )


@dataclass(frozen=True)
class RepairRecord:
    found: bool
    """Whether the model, with ``tokens`` returned, really wrote the whole unpruned answer."""
    tokens: list[int]
    """In input order. Empty if no set was found."""
    target: str
    """The unpruned answer from its first changed word to its last, or all of it if none changed."""
    answer: str
    """What the model writes with ``tokens`` returned."""
    runs: int
    most_runs: int
    minimal: bool = False
    """Whether the set was tried without each one of its tokens, and failed every time."""

    @property
    def summary(self) -> str:
        if not self.found:
            return f"No set was found in {self.runs} runs of the model."
        count = len(self.tokens)
        subject = "This token brings" if count == 1 else f"These {count} tokens bring"
        quotable = 0 < len(self.target) <= _LONGEST_QUOTE and "\n" not in self.target
        target = f"'{self.target}'" if quotable else "the unpruned answer"
        return f"{subject} back {target}."
