"""The cache's keys. Each holds just what shapes its stage; a cache serves one model."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from prunescope.core.conversation import Conversation
from prunescope.core.decoding import DecodingOptions
from prunescope.core.recipe import Positions
from prunescope.engine.request import AttentionMask
from prunescope.media.sampling import SampleKey
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.models.inputs import CropId

Partition = Literal["vision", "language"]


class Key:
    partition: ClassVar[Partition] = "language"


@dataclass(frozen=True)
class PreparedKey(Key):
    partition = "vision"
    sample: SampleKey
    among_others: bool = False


@dataclass(frozen=True)
class EncodingKey(Key):
    partition = "vision"
    crop: CropId
    encoder: EncoderPlan
    tokens: tuple[int, ...] | None = None
    """The crop's own tokens that are encoded, if not all."""


@dataclass(frozen=True)
class PartlyEncodedKey(Key):
    """A crop after its first ``count`` encoder blocks."""

    partition = "vision"
    encoding: EncodingKey
    count: int
    has_attention: bool


@dataclass(frozen=True)
class Subset:
    """What a method left of an input before the encoder."""

    kept: tuple[int, ...]
    encoded: tuple[int, ...]
    positions: Positions


@dataclass(frozen=True)
class PromptId:
    sample: SampleKey
    encoder: EncoderPlan
    question: str
    attention_masks: tuple[AttentionMask, ...]
    subset: Subset | None
    messages: Conversation


@dataclass(frozen=True)
class GlanceKey(Key):
    prompt: PromptId


@dataclass(frozen=True)
class BlockChoiceKey(Key):
    prompt: PromptId
    method: Method
    keep: int


@dataclass(frozen=True)
class LayersKey(Key):
    """A prompt, before any cut in the language model, after its first ``count`` layers."""

    prompt: PromptId
    count: int


@dataclass(frozen=True)
class RankingKey(Key):
    prompt: PromptId
    method: Method
    """Methods are equal only within one class, so a reloaded plug-in has keys of its own."""


@dataclass(frozen=True)
class SelectionKey(Key):
    prompt: PromptId
    full_sample: SampleKey
    """It differs from the prompt's for a method that shrinks the input."""
    method: Method
    keep: int
    cut: int
    positions: Positions | None
    """None at the first cut, which comes before any renumbering."""


@dataclass(frozen=True)
class PruningId:
    method: Method
    keep: int
    positions: Positions
    returned: frozenset[int] = frozenset()
    """Tokens that go on although the method cut them."""


@dataclass(frozen=True)
class PrefillKey(Key):
    prompt: PromptId
    pruning: PruningId | None
    """None for every run that keeps all its tokens."""


@dataclass(frozen=True)
class BetweenCutsKey(Key):
    prefill: PrefillKey
    cut: int


@dataclass(frozen=True)
class AnswerKey(Key):
    prefill: PrefillKey
    max_new_tokens: int
    ignore_eos: bool
    decoding: DecodingOptions


@dataclass(frozen=True)
class LogProbsKey(Key):
    prefill: PrefillKey
    ids: tuple[int, ...]


@dataclass(frozen=True)
class GradientKey(Key):
    prefill: PrefillKey
    ids: tuple[int, ...]
    places: tuple[int, ...]


def method_of(key: object) -> Method | None:
    """The method whose selection a result rests on, if it is of a pruned prompt."""
    inner = getattr(key, "prefill", None) or getattr(key, "pruning", None)
    return method_of(inner) if inner else getattr(key, "method", None)
