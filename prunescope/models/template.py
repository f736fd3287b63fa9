"""A conversation as token ids, through the model's own chat template."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

from prunescope.core.conversation import Conversation, Message
from prunescope.core.errors import InputError, one_line
from prunescope.models.inputs import Placeholder


class ChatTemplate:
    def __init__(self, processor: Any) -> None:
        self._processor, self._tokenizer = processor, processor.tokenizer
        added = self._tokenizer.get_added_vocab()
        special = [str(one) for one in self._tokenizer.added_tokens_decoder.values() if one.special]
        special += [*self._tokenizer.all_special_tokens, *processor.all_special_multimodal_tokens]
        self._markers = [marker for marker in dict.fromkeys(special) if marker.strip()]
        self.marker_ids: list[int] = list(added.values())

    def text(self, messages: Conversation, types: Sequence[Sequence[str]]) -> str:
        """Each part of the input stands as its placeholders, of the ``types`` image or video."""

        def content(message: Message) -> Iterator[dict[str, str]]:
            for item in _joined(message.content):
                if isinstance(item, str):
                    yield {"type": "text", "text": self._as_plain_text(item)}
                else:
                    yield from ({"type": name} for name in types[item])

        chat = [{"role": message.role, "content": [*content(message)]} for message in messages]
        try:
            return str(self._processor.apply_chat_template(chat, add_generation_prompt=True))
        except TemplateError as error:
            raise InputError(f"This model cannot take the messages: {one_line(error)}.") from error

    def ids(self, messages: Conversation, parts: Sequence[Sequence[Placeholder]]) -> list[int]:
        """As the processor would give them, without its work on the pixels."""
        text = self.text(messages, [[one.type for one in part] for part in parts])
        given = [placeholder for part in parts for placeholder in part]
        by_type = ([one.text for one in given if one.type == name] for name in ("image", "video"))
        [expanded], found = self._processor.get_text_with_replacements([text], *by_type)
        if given and [one["type"] for one in found[0]] != [one.type for one in given]:
            raise InputError(
                "This model's chat template moves or drops some of the pictures and clips. Put "
                "them in the user's messages, with a message's pictures before its clips."
            )
        return self._encoded(expanded, self.lacks_opening(text))

    @cached_property
    def around_a_question(self) -> tuple[list[int], list[int]]:
        """The ids that open a user's turn, and those from its end to the start of the answer."""
        marker = "\ue000"  # unlike any text
        first = (Message("user", (marker,)),)
        later = (Message("user", ("a",)), Message("assistant", ("b",)), *first)
        (alone, closing), (longer, _) = (self.text(one, []).split(marker) for one in (first, later))
        # A space would join the question's first word.
        ends = (self._encoded(text.rstrip(" "), False)[::-1] for text in (alone, longer))
        return list(commonprefix([*ends]))[::-1], self._encoded(closing, False)  # noqa: RUF071

    def plain_ids(self, text: str) -> list[int]:
        return self._encoded(self._as_plain_text(text.strip()), False)

    def words(self, ids: Sequence[int]) -> str:
        """A part of a prompt, without its markers and placeholders."""
        return str(self._tokenizer.decode(ids, skip_special_tokens=True))

    def lacks_opening(self, text: str) -> bool:
        opening = self._tokenizer.bos_token
        return not (opening and text.startswith(opening))

    def _encoded(self, text: str, opening: bool) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=opening, verbose=False).input_ids)

    def _as_plain_text(self, text: str) -> str:
        """Break up the likes of ``<image>`` with a zero-width space, so that they stay text."""
        for marker in [marker for marker in self._markers if marker in text]:
            text = text.replace(marker, f"{marker[0]}\u200b{marker[1:]}")
        return text


def _joined(content: Sequence[str | int]) -> Iterator[str | int]:
    """Neighbouring texts as one, since some templates read only the first of them."""
    for is_text, group in groupby(content, lambda item: isinstance(item, str)):
        items = list(group)
        yield from ["".join(map(str, items))] if is_text else items
