"""OpenAI's protocol: the body of a chat completion, the engine's request for it, and errors."""

import io
import logging
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from prunescope.core import limits
from prunescope.core.decoding import decoding_options
from prunescope.core.errors import OUT_OF_MEMORY, InputError, TooLongError, out_of_memory
from prunescope.core.recipe import Recipe
from prunescope.engine import Request
from prunescope.inspector.messages import MessageError, read_messages
from prunescope.media import Media, load
from prunescope.media.files import explained
from prunescope.media.formats import open_bytes
from prunescope.media.loading import scheme_of, url_content, url_path
from prunescope.media.sniff import Format, sniff, sniff_stream
from prunescope.methods.framework.recipe import resolve

_TYPES = {
    401: "authentication_error",
    429: "rate_limit_error",
    500: "server_error",
    503: "server_error",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}

CLIP_ADVICE = (
    "Send a clip as one video_url part. lmms-eval sends its frames as pictures, unless you add "
    "pass_video_url=True to --model_args."
)
_LONGEST_SIDE = 4096  # pixels: more than any model reads by default
# Each would change the answer, so to ignore any other value would mislead.
_UNSUPPORTED: dict[str, object] = {
    "n": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "response_format": {"type": "text"},
}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = _TYPES.get(status, "invalid_request_error")
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, _HEADERS.get(self.status))


def as_api_error(error: Exception) -> ApiError:
    """A fault of our own is logged, and its details stay on the server."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, InputError):
        place = error.place if isinstance(error, MessageError) else None
        code = "context_length_exceeded" if isinstance(error, TooLongError) else None
        return ApiError(400, str(error), place, code)
    if out_of_memory(error):
        return ApiError(500, OUT_OF_MEMORY, code="out_of_memory")
    logging.getLogger(__name__).error("A request failed.", exc_info=error)
    return ApiError(500, "The request failed. The server's log has the cause.")


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatBody(BaseModel):
    model_config = ConfigDict(extra="allow")

    messages: list[Any]
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    stop: Any = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    @classmethod
    def read(cls, content: bytes | bytearray) -> Self:
        # Parsing takes time and memory for each value, and no picture's data has a comma.
        if content.count(b",") > limits.CONVERSATION_LENGTH.value + 10 * limits.MESSAGES.value:
            raise TooLongError(
                f"The conversation is too long: {limits.MESSAGES.variable} limits its messages and "
                f"parts, and {limits.CONVERSATION_LENGTH.variable} its text."
            )
        try:
            body = cls.model_validate_json(content)
        except ValidationError as error:
            fault = error.errors()[0]
            param = ".".join(map(str, fault["loc"])) or None
            raise ApiError(400, f"Bad {param or 'body'}: {fault['msg']}.", param) from error
        for name, neutral in _UNSUPPORTED.items():
            if getattr(body, name, None) not in (None, neutral):
                message = f"This server does not support {name}. Leave it out."
                raise ApiError(400, message, name, "unsupported_parameter")
        for name in ("tool_choice", "function_call"):
            if getattr(body, name, None) not in (None, "none", "auto"):
                message = f'This server cannot call tools. Leave out {name}, or make it "auto".'
                raise ApiError(400, message, name, "unsupported_parameter")
        return body

    def request(self, recipe: Recipe, media_root: Path | None) -> Request:
        """The request for the engine, with its pictures and clips opened."""
        sampling = self.temperature, self.top_p, self.top_k, self.repetition_penalty, self.seed
        decoding = decoding_options(*sampling, self.stop)
        length = self.max_completion_tokens or self.max_tokens or recipe.max_new_tokens
        recipe = recipe.override(max_new_tokens=length or sys.maxsize)
        # A crop is in the source's pixels, and so needs them all.
        longest = None if recipe.crop else max(_LONGEST_SIDE, 1024 * (recipe.tiles or 1))
        media, messages = read_messages(self.messages, partial(_open, media_root, longest))
        resolved = resolve(recipe)
        if "image" not in resolved.suits and {part.kind for part in media.parts} == {"image"}:
            raise InputError(f"{resolved.method.name} is for clips, not pictures. {CLIP_ADVICE}")
        return replace(Request.of(media, messages, recipe, decoding), clamps_length=True)


def _open(root: Path | None, longest: int | None, source: object, name: str) -> Media:
    if not isinstance(source, str) or scheme_of(source) is None:
        raise InputError(f"Give {name!r} as a data URL, as in data:image/png;base64,...")
    if scheme_of(source) != "file":
        content = url_content(source)
        _check_format(sniff_stream(io.BytesIO(content)), name)
        return open_bytes(content, None, name, longest)
    path = _file_under(root, source)
    with explained(path.name):
        _check_format(found := sniff(path), path.name)
        if found == "picture":
            return open_bytes(path.read_bytes(), None, path.name, longest)
    return load(path)


def _check_format(found: Format | None, name: str) -> None:
    """No archive or scan: those can be vast when unpacked, or name other files."""
    if found not in ("picture", "video"):
        raise InputError(f"{name!r} is not a picture or a clip.")


def _file_under(root: Path | None, url: str) -> Path:
    if root is None:
        raise InputError(
            "This server reads no files. Give a data URL, or start it with --media-root."
        )
    with suppress(OSError, RuntimeError, ValueError):
        path = url_path(url).resolve()
        if path.is_relative_to(root) and path.is_file():
            return path
    # One answer for both causes, which tells nothing of what lies outside.
    raise InputError(f"{url!r:.200} is not a file under the server's --media-root.")
