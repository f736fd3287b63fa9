"""Reads OpenAI-style messages into a conversation, and one input of its pictures and clips."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from prunescope.core import limits
from prunescope.core.conversation import Conversation, Message, Role
from prunescope.core.errors import InputError, require_text, unknown
from prunescope.media import Media, load
from prunescope.media.album import check_pixels, joined
from prunescope.media.formats import open_bytes
from prunescope.media.loading import scheme_of, url_content, url_path

Opener = Callable[[Any, str], Media]
"""Opens what a part holds. It is given a name for that, in case it has none."""

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_NOUNS = {"image_url": "picture", "image": "picture", "video_url": "clip", "video": "clip"}


class MessageError(InputError):
    def __init__(self, message: str, place: str | None = None) -> None:
        """``place`` is where the fault lies, as in ``messages[0].content[1]``."""
        super().__init__(message)
        self.place = place


def open_any(source: Any, name: str) -> Media:
    """A data URL, a file URL, or anything that `load` takes."""
    match scheme_of(source):
        case None:
            return load(source)
        case "file":
            return load(url_path(source))
    return open_bytes(url_content(source), None, name)


def read_messages(messages: object, opener: Opener = open_any) -> tuple[Media, Conversation]:
    if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
        raise InputError(
            'messages must be a list such as [{"role": "user", "content": "Hello"}], '
            f"not {messages!r:.60}."
        )
    contents = (one.get("content") if isinstance(one, Mapping) else None for one in messages)
    count = sum(len(one) if one and isinstance(one, list | tuple) else 1 for one in contents)
    limits.MESSAGES.check(count, "The conversation has")
    parts: list[Media] = []
    conversation = []
    try:
        for number, message in enumerate(messages):
            place = f"messages[{number}]"
            role, content = _role_and_content(message)
            items = list[str | int]()
            for at, part in enumerate(content):
                place = f"messages[{number}].content[{at}]"
                items += _items(part, parts, opener)
            conversation.append(Message(role, tuple(items)))
    except InputError as error:
        raise MessageError(f"In {place}: {error}", place) from error
    return joined(parts), tuple(conversation)


def _role_and_content(message: object) -> tuple[Role, Sequence[object]]:
    if not isinstance(message, Mapping):
        raise InputError(f"A message must have a role and content, not be {message!r:.60}.")
    role, content = message.get("role"), message.get("content")
    if not isinstance(role, str) or role not in _ROLES:
        raise unknown("role", f"{role!s:.60}", _ROLES)
    if content is None or content == []:
        content = ""
    if not isinstance(content, str | list | tuple):
        raise InputError(f"Its content must be text or a list of parts, not {content!r:.60}.")
    return _ROLES[role], [content] if isinstance(content, str) else content


def _items(part: object, parts: list[Media], opener: Opener) -> Sequence[str | int]:
    """A picture, a clip or each page is added to ``parts``, and named by its number there."""
    if isinstance(part, str):
        return [part]
    if not isinstance(part, Mapping):
        raise InputError(f"A part must have a type, such as text or image_url, not {part!r:.60}.")
    if (kind := f"{part.get('type')!s:.60}") == "text":
        return [require_text("Its text", part.get("text"))]
    if kind not in _NOUNS:
        raise unknown("type of part", kind, ["text", *_NOUNS])
    source = next((part[key] for key in (kind, "url", "path") if key in part), None)
    if (source := source.get("url") if isinstance(source, Mapping) else source) is None:
        raise InputError(f'It names no {_NOUNS[kind]}: give "{kind}": {{"url": ...}}.')
    limits.PICTURES.check(len(parts) + 1, "The messages have at least")
    first = len(parts)
    parts += opener(source, f"{_NOUNS[kind]} {first + 1}").parts
    check_pixels(parts)
    return range(first, len(parts))
