"""Errors in OpenAI's shape."""

import logging
from typing import Any

from fastapi.responses import JSONResponse

from prunescope.core.errors import OUT_OF_MEMORY, InputError, TooLongError, out_of_memory
from prunescope.inspector.messages import MessageError

_TYPES = {
    401: "authentication_error",
    429: "rate_limit_error",
    500: "server_error",
    503: "server_error",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}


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
