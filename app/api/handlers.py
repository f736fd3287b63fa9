"""The endpoint's HTTP handlers, and the chat completions that they send."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.telemetry import TelemetryConfig
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from prunescope import engine
from prunescope.app.api.protocol import ApiError, ChatBody, as_api_error
from prunescope.app.api.worker import Completion, Event, Worker
from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.records.run import RunRecord

_BODY_SECONDS, _LINGER_SECONDS = 300, 30
_NO_TELEMETRY: TelemetryConfig = {
    "auto_configure": False,
    "tracing": False,
    "metrics": False,
    "logs": False,
}
_LEFT = 499, "The client has left."
Json = dict[str, Any]


def _completion(model: str, run: RunRecord) -> Json:
    message = {"role": "assistant", "content": run.answer}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(run)}
    return _head("chat.completion", model) | {"choices": [choice], "usage": _usage(run)}


async def _chunks(
    model: str, event: Event, next_event: Callable[[], Awaitable[Event]], *, with_usage: bool
) -> AsyncIterator[str]:
    """Server-sent events, from the job's first ``event`` on."""
    head = _head("chat.completion.chunk", model)

    def chunk(delta: Json, finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _data(head | {"choices": [choice]})

    yield chunk({"role": "assistant", "content": ""})
    while isinstance(event, str):
        yield chunk({"content": event})
        event = await next_event()
    if isinstance(event, ApiError):
        yield _data(event.body)
        return
    yield chunk({}, _finish_reason(event))
    if with_usage:
        yield _data(head | {"choices": [], "usage": _usage(event)})
    yield "data: [DONE]\n\n"


def _head(kind: str, model: str) -> Json:
    name = f"chatcmpl-{secrets.token_hex(12)}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": model}


def _finish_reason(run: RunRecord) -> str:
    return "stop" if run.finished else "length"


def _usage(run: RunRecord) -> Json:
    tokens = run.tokens
    prompt = tokens.text + tokens.kept
    return {
        "prompt_tokens": prompt,
        "completion_tokens": tokens.generated,
        "total_tokens": prompt + tokens.generated,
        "visual_tokens": {"total": tokens.total, "encoded": tokens.encoded, "kept": tokens.kept},
    }


def _data(content: Json) -> str:
    return f"data: {json.dumps(content)}\n\n"


@dataclass
class Endpoint:
    worker: Worker
    model: str
    recipe: Recipe
    media_root: Path | None = None
    """Resolved. With none, no file is read."""
    open_requests: int = field(default=0, init=False)

    async def place(self) -> AsyncIterator[ExitStack]:
        """One request's place, and what to undo once its reply is sent or its client has left."""
        if self.open_requests >= (limit := limits.API_REQUESTS).value:
            refusal = limit.refusal("Too many requests are open")
            raise ApiError(429, str(refusal), code="rate_limit_exceeded")
        self.open_requests += 1
        try:
            with ExitStack() as cleanup:
                yield cleanup
        finally:
            self.open_requests -= 1

    async def complete(self, http: Request, cleanup: ExitStack) -> Response:
        read = await run_in_threadpool(self._read, await _content_of(http))
        if isinstance(read, ApiError):
            return read.response()
        body, request = read
        events: asyncio.Queue[Event] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def notify(event: Event) -> None:
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(events.put_nowait, event)

        self.worker.submit(job := Completion(request, notify))
        cleanup.callback(self.worker.withdraw, job)
        cleanup.callback(asyncio.create_task(_report_leaving(http, events)).cancel)
        # A stream starts only with its first piece, so that a refusal still gets its status.
        event = await events.get()
        while isinstance(event, str) and not body.stream:
            event = await events.get()
        if isinstance(event, ApiError):
            return event.response()
        if not isinstance(event, str) and not body.stream:
            return JSONResponse(_completion(self.model, event))
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        chunks = _chunks(self.model, event, events.get, with_usage=with_usage)
        return StreamingResponse(chunks, media_type="text/event-stream")

    def _read(self, content: bytearray) -> tuple[ChatBody, engine.Request] | ApiError:
        """An error that was raised out of a thread would form a cycle, and keep the pictures."""
        try:
            body = ChatBody.read(content)
            return body, body.request(self.recipe, self.media_root)
        except Exception as error:
            return as_api_error(error)


def make_app(endpoint: Endpoint, api_key: str | None = None) -> ASGIApp:
    # With no schema there are no pages of docs, which would load scripts from the network.
    app, started = FastAPI(openapi_url=None, telemetry=_NO_TELEMETRY), int(time.time())

    served = {"id": endpoint.model, "object": "model", "created": started, "owned_by": "prunescope"}

    @app.get("/v1/models")
    async def models() -> Json:
        return {"object": "list", "data": [served]}

    @app.get("/v1/models/{name:path}")
    async def model() -> Json:
        return served

    @app.post("/v1/chat/completions")
    async def complete(
        http: Request, cleanup: Annotated[ExitStack, Depends(endpoint.place)]
    ) -> Response:
        try:
            return await endpoint.complete(http, cleanup)
        except Exception as error:
            return as_api_error(error).response()

    @app.exception_handler(ApiError)
    async def refuse(_: Request, error: ApiError) -> Response:
        return error.response()

    @app.exception_handler(HTTPException)
    async def unknown(_: Request, error: HTTPException) -> Response:
        offered = "POST /v1/chat/completions and GET /v1/models"
        return ApiError(error.status_code, f"{error.detail}. This server has {offered}.").response()

    return partial(_to_the_end, partial(_with_key, app, api_key) if api_key else app)


async def _to_the_end(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Send a refusal at once, but close only after the request has arrived whole.

    Closing on a client that is still sending resets its connection, and it never reads the reply.
    """
    arriving = True

    async def receive_noting() -> Message:
        nonlocal arriving
        message = await receive()
        arriving = bool(message.get("more_body"))
        return message

    async def send_waiting(message: Message) -> None:
        if arriving and message["type"] == "http.response.body" and not message.get("more_body"):
            await send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while arriving:
                        await receive_noting()
            message = {"type": "http.response.body"}
        await send(message)

    await app(scope, receive_noting, send_waiting)


async def _with_key(app: ASGIApp, key: str, scope: Scope, receive: Receive, send: Send) -> None:
    """Before any routing, so that no path is left out."""
    scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not secrets.compare_digest(given.strip(), key.encode()):
        message = "The API key is wrong or missing. Send it as `Authorization: Bearer KEY`."
        app = ApiError(401, message, code="invalid_api_key").response()
    await app(scope, receive, send)


async def _content_of(http: Request) -> bytearray:
    content, limit = bytearray(), limits.API_BODY_BYTES
    try:
        limit.check(int(http.headers.get("content-length", 0)), "The body has")
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in http.stream():
                content += chunk
                limit.check(len(content), "The body has at least")
    except InputError as error:
        raise ApiError(413, str(error), code="request_too_large") from error
    except TimeoutError as error:
        raise ApiError(408, f"The body did not arrive within {_BODY_SECONDS} s.") from error
    except ClientDisconnect as error:
        raise ApiError(*_LEFT) from error
    return content


async def _report_leaving(http: Request, events: asyncio.Queue[Event]) -> None:
    while (await http.receive())["type"] != "http.disconnect":
        pass
    events.put_nowait(ApiError(*_LEFT))
