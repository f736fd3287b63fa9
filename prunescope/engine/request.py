"""What the engine is given: an input, a question or a conversation about it, and a recipe."""

from dataclasses import dataclass, replace

from prunescope import assets
from prunescope.core import limits
from prunescope.core.conversation import Conversation, Message, latest_question, single_turn
from prunescope.core.decoding import GREEDY, DecodingOptions
from prunescope.core.defaults import PAGE_QUESTION
from prunescope.core.errors import InputError, require_text
from prunescope.core.recipe import Recipe
from prunescope.media.base import Media
from prunescope.media.masks import Mask
from prunescope.media.sampling import take_sample
from prunescope.methods.framework.recipe import resolve


@dataclass(frozen=True)
class AttentionMask:
    """The question's characters from ``start`` to ``stop`` do not attend to these tokens."""

    start: int
    stop: int
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Request:
    media: Media
    question: str
    recipe: Recipe
    mask: Mask | None = None
    """Measured against the selection. The model never sees it, though it may choose the slices."""
    attention_masks: tuple[AttentionMask, ...] = ()
    ignore_eos: bool = False
    """Write exactly ``max_new_tokens``, so that times can be compared."""
    messages: Conversation = ()
    """The whole conversation, unless it is just the input and then the question. Use `of`."""
    decoding: DecodingOptions = GREEDY
    clamps_length: bool = False
    """Lower ``max_new_tokens`` to what the model has room for, in place of a refusal."""

    @classmethod
    def of(
        cls,
        media: Media,
        messages: Conversation,
        recipe: Recipe,
        decoding: DecodingOptions = GREEDY,
    ) -> "Request":
        """The request to answer the last of ``messages``, which name each part once."""
        messages = _checked_messages(messages, len(media.parts))
        question = latest_question(messages)
        as_run = question and messages == (Message("user", (0, question)),)
        return cls(media, question, recipe, messages=() if as_run else messages, decoding=decoding)

    @property
    def conversation(self) -> Conversation:
        return self.messages or single_turn(check_question(self.question), len(self.media.parts))

    def unpruned(self) -> "Request":
        return replace(self, recipe=self.recipe.unpruned())


def default_question(media: Media) -> str:
    """What to ask a model that has no prompt of its own."""
    return PAGE_QUESTION if media.document else assets.PLAIN_QUESTION


def check_question(question: object) -> str:
    """Returns it without lone surrogates, which a terminal in another encoding can yield."""
    if not (text := require_text("The question", question)).strip():
        raise InputError("The question is empty.")
    limits.QUESTION_LENGTH.check(len(text), "The question has")
    return _encodable(text)


def _checked_messages(messages: Conversation, parts: int) -> Conversation:
    if not messages or messages[-1].role != "user":
        raise InputError("The last message must be the user's.")
    if all(isinstance(item, str) and not item.strip() for item in messages[-1].content):
        raise InputError("The last message is empty.")
    named = [item for message in messages for item in message.content if isinstance(item, int)]
    if named != list(range(parts)):
        raise InputError(f"The messages must name each of the input's {parts} parts, in order.")
    length = sum(len(message.text) for message in messages)
    limits.CONVERSATION_LENGTH.check(length, "The messages have")
    return tuple(
        Message(one.role, tuple(_encodable(x) if isinstance(x, str) else x for x in one.content))
        for one in messages
    )


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def check_request(request: Request) -> None:
    """Everything that can be refused without the model."""
    resolve(request.recipe).check_kind(request.media.kind if request.media.parts else "image")
    take_sample(request.media, request.recipe, mask=request.mask)
    if not request.messages:
        check_question(request.question)
