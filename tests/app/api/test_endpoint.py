"""The endpoint, on a server of the test's own, through the real openai package."""

import base64
import gc
import io
import json
import signal
import socket
import threading
import time
import urllib.error
import urllib.request
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import openai
import pytest
from PIL import Image

import prunescope as ps
from prunescope.app.api import protocol, worker
from prunescope.app.api.handlers import Endpoint, make_app
from prunescope.app.api.worker import Worker
from prunescope.app.cli.api import listen, make_server
from prunescope.core.progress import Monitor
from prunescope.engine import LARGEST_BATCH, exclusive
from tests.engine.test_chat import TALL, WIDE
from tests.samples import CLIP, write_picture

RECIPE = ps.Recipe(method="dive", budget=0.25, tiles=1, frames=2, max_new_tokens=6)
KEY = "secret"


@pytest.fixture(scope="module")
def api(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("media").resolve()
    pictures = write_picture(root / "a #1.png", WIDE), write_picture(root / "b.png", TALL)
    listener, address = listen("127.0.0.1", 0)
    with (
        listener,
        Worker(tiny._engine) as model,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as http,
        openai.OpenAI(base_url=address, api_key=KEY, max_retries=0, timeout=60) as client,
    ):
        endpoint = Endpoint(model, "tiny", RECIPE, root)
        server = make_server(make_app(endpoint, KEY), model.close)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        http.headers["Authorization"] = f"Bearer {KEY}"

        def ask(messages, **options):
            return client.chat.completions.create(model="any", messages=messages, **options)

        port = listener.getsockname()[1]
        yield SimpleNamespace(
            ask=ask, client=client, http=http, endpoint=endpoint, pictures=pictures, port=port
        )
        server.should_exit = True
        thread.join()


def data_url(content):
    content = content if isinstance(content, bytes) else content.read_bytes()
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def asking(question, *urls, kind="image_url"):
    parts = [{"type": kind, kind: {"url": url}} for url in urls]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": question}]}]


def answer(reply):
    return reply.choices[0].message.content


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def connection(api, **fields):
    """A client that sends its request, and hangs up on leaving."""
    content = json.dumps(fields).encode()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
    with socket.create_connection(("127.0.0.1", api.port)) as client:
        client.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        yield client


def test_a_greedy_answer_is_that_of_run(api, fresh):
    reply = api.ask(asking("What?", data_url(api.pictures[0])), temperature=0, n=1)
    fresh._engine.clear_cache()
    run = fresh.run(api.pictures[0], "What?", recipe=RECIPE)
    assert answer(reply) == run.answer
    assert reply.choices[0].finish_reason == "length"
    assert reply.object == "chat.completion"
    assert reply.model == "tiny"
    usage, prompt = reply.usage, run.tokens.text + 16
    assert usage.prompt_tokens == prompt
    assert usage.completion_tokens == 6
    assert usage.total_tokens == prompt + 6
    assert usage.visual_tokens == {"total": 64, "encoded": 64, "kept": 16}
    assert [model.id for model in api.client.models.list()] == ["tiny"]


def test_clips_files_and_text_alone_are_answered(api, tiny):
    clip = api.ask(asking("What?", data_url(CLIP), kind="video_url"))
    assert answer(clip) == tiny.run(CLIP, "What?", recipe=RECIPE).answer
    for messages in (
        asking("Which?", f"file://{api.pictures[0]}", api.pictures[0].as_uri()),
        [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Hello"}],
    ):
        assert answer(api.ask(messages)) == tiny.chat(messages, recipe=RECIPE).answer


def test_a_stream_adds_up_to_the_answer_and_ends_at_a_stop(api, tiny):
    messages = asking("Stream?", data_url(api.pictures[1]))
    whole = tiny.chat(messages, recipe=RECIPE, max_new_tokens=20).answer
    options = {"stop": [whole[8:11]], "stream_options": {"include_usage": True}}
    *chunks, last = api.ask(messages, max_completion_tokens=20, stream=True, **options)
    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks]
    assert "".join(pieces) == whole[: whole.index(whole[8:11])].strip()
    assert len([piece for piece in pieces if piece]) > 2
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "stop"]
    assert last.choices == []
    assert len({chunk.id for chunk in (*chunks, last)}) == 1
    assert 0 < last.usage.completion_tokens < 20
    raw = api.http.post("chat/completions", json={"messages": messages, "stream": True})
    assert raw.text.endswith("\n\ndata: [DONE]\n\n")


def test_sampling_follows_its_settings_and_seed(api, tiny):
    messages, options = asking("Sample?"), {"temperature": 2, "top_p": 0.95}
    extra = {"top_k": 9, "repetition_penalty": 1.3}
    one, two = (answer(api.ask(messages, seed=n, extra_body=extra, **options)) for n in (1, 2))
    assert two != one == tiny.chat(messages, recipe=RECIPE, seed=1, **options, **extra).answer


def test_max_tokens_is_clamped_to_the_room_that_is_left(api, tiny, monkeypatch):
    prompt = api.ask(asking("Long?")).usage.prompt_tokens
    monkeypatch.setattr(tiny._engine.family, "context_length", prompt + 9)
    reply = api.ask(asking("Long?"), max_tokens=32768)
    assert reply.usage.completion_tokens == 9
    assert reply.choices[0].finish_reason == "length"
    with pytest.raises(openai.BadRequestError, match="prompt is too long") as refusal:
        api.ask(asking("Long?" * 9), stream=True)
    assert refusal.value.code == "context_length_exceeded"


def test_with_no_limit_an_answer_runs_until_the_context_is_full(api, tiny, monkeypatch):
    prompt = api.ask(asking("Long?")).usage.prompt_tokens
    monkeypatch.setattr(tiny._engine.family, "context_length", prompt + 70)
    monkeypatch.setattr(api.endpoint, "recipe", ps.Recipe())
    assert api.ask(asking("Long?")).usage.completion_tokens == 70


@pytest.mark.parametrize("choice", [{}, {"tool_choice": "none"}, {"tool_choice": "auto"}])
def test_tools_that_need_not_be_called_are_ignored(api, choice):
    tools = [{"type": "function", "function": {"name": "search"}}]
    assert answer(api.ask(asking("?"), tools=tools, **choice)) == answer(api.ask(asking("?")))


def test_frames_sent_as_pictures_are_told_how_to_send_a_clip(api, monkeypatch):
    monkeypatch.setattr(api.endpoint, "recipe", ps.Recipe(method="evs"))
    with pytest.raises(openai.BadRequestError, match="pass_video_url=True"):
        api.ask(asking("What?", *map(data_url, api.pictures)))


def test_a_model_is_found_by_its_id(api):
    assert api.client.models.retrieve("some/model").id == "tiny"


@pytest.mark.parametrize("count", [5_001, 600_000])
def test_too_many_messages_are_refused_before_any_is_read(api, count, monkeypatch):
    monkeypatch.delattr("prunescope.inspector.messages._role_and_content")
    reply = api.http.post("chat/completions", json={"messages": [{}] * count})
    assert reply.status_code == 400
    assert "PRUNESCOPE_MAX_MESSAGES" in reply.text


@pytest.mark.parametrize(("key", "status"), [("wrong", 401), (KEY, 413)])
def test_a_client_that_is_still_sending_can_read_its_refusal(api, key, status, monkeypatch):
    monkeypatch.setenv("PRUNESCOPE_MAX_API_BODY_BYTES", "1000")
    url, headers = f"{api.http.base_url}chat/completions", {"Authorization": f"Bearer {key}"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        opener.open(urllib.request.Request(url, b" " * 20_000_000, headers))
    assert refusal.value.code == status
    assert "message" in json.load(refusal.value)["error"]


def test_a_short_request_is_served_between_a_full_batch_of_long_ones(api, fresh):
    def ask(number, length):
        return answer(api.ask(asking(f"Number {number}?"), max_tokens=length))

    with ThreadPoolExecutor(LARGEST_BATCH) as pool:
        long = [pool.submit(ask, number, 300) for number in range(LARGEST_BATCH)]
        wait_until(lambda: len(api.endpoint.worker._running) == LARGEST_BATCH)
        ask("none", 3)
        assert not any(one.done() for one in long)
    fresh._engine.clear_cache()
    assert long[-1].result() == ask(LARGEST_BATCH - 1, 300)


def test_stopping_the_server_ends_a_stream_with_an_error(tiny):
    listener, address = listen("127.0.0.1", 0)
    with listener, Worker(tiny._engine) as model:
        server = make_server(make_app(Endpoint(model, "tiny", ps.Recipe())), model.close)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        with openai.OpenAI(base_url=address, api_key=KEY, max_retries=0) as client:
            stream = client.chat.completions.create(model="any", messages=asking("?"), stream=True)
            server.handle_exit(signal.SIGTERM, None)
            with pytest.raises(openai.APIError, match="shutting down"):
                list(stream)
        thread.join()


def test_32_requests_at_once_are_batched_and_each_gets_its_own_answer(api, fresh):
    sent = [asking(f"{n}?", *map(data_url, api.pictures[: n % 3])) for n in range(32)]
    layer, sizes = fresh._engine.family.language.layers[0], set()
    with (
        ThreadPoolExecutor(32) as pool,
        layer.register_forward_pre_hook(lambda _, given: sizes.add(len(given[0]))),
    ):
        with exclusive():
            replies = pool.map(api.ask, sent)
            wait_until(lambda: api.endpoint.open_requests == 32)
        answers = list(map(answer, replies))
    fresh._engine.clear_cache()
    assert answers == [fresh.chat(messages, recipe=RECIPE).answer for messages in sent]
    assert len(set(answers)) > 16
    assert max(sizes) == LARGEST_BATCH


@pytest.mark.parametrize("stream", [False, True])
def test_past_the_limit_comes_429_and_a_client_that_leaves_frees_its_place(
    api, monkeypatch, stream
):
    monkeypatch.setenv("PRUNESCOPE_MAX_API_REQUESTS", "1")
    wait_until(lambda: api.endpoint.open_requests == 0)
    with exclusive():  # so that nothing can finish
        with connection(api, messages=asking("Wait?"), stream=stream):
            wait_until(lambda: api.endpoint.open_requests == 1)
            with pytest.raises(
                openai.RateLimitError, match="limit is 1, set by PRUNESCOPE_MAX_API"
            ):
                api.ask(asking("Me?"))
        wait_until(lambda: api.endpoint.open_requests == 0)
    assert answer(api.ask(asking("Me?")))


def test_a_short_answer_passes_a_long_one_which_ends_when_its_client_leaves(api, tiny):
    running, messages = api.endpoint.worker._running, asking("On and on?")
    with connection(api, messages=messages, max_tokens=2000, stream=True) as client:
        assert b"200 OK" in client.recv(1000)
        short = api.ask(asking("Short?"))
        [(long, execution)] = running.items()
    wait_until(lambda: not running)
    assert long.monitor.stop.is_set()
    assert execution.timings.decode == 0  # only a whole answer is charged
    assert answer(short) == tiny.chat(asking("Short?"), recipe=RECIPE).answer


def test_a_fault_is_a_500_that_tells_nothing_and_the_server_goes_on(api, tiny, caplog):
    def fail(_, given):
        if given[0].shape[1] == 1:
            raise RuntimeError("private detail")

    with tiny._engine.family.language.layers[0].register_forward_pre_hook(fail):
        with pytest.raises(openai.InternalServerError, match="log has the cause"):
            api.ask(asking("Fail?"))
        with pytest.raises(openai.APIError, match="log has the cause"):
            list(api.ask(asking("Fail?"), stream=True))
    assert "private detail" in caplog.text
    assert answer(api.ask(asking("Fail?")))


@pytest.mark.parametrize("path", ["models", "chat/completions", "../docs", "nothing"])
def test_the_key_is_checked_on_every_route(api, path):
    for given in ("", KEY, "Bearer wrong", f"Basic {KEY}"):
        for method in ("GET", "POST"):
            reply = api.http.request(method, path, headers={"Authorization": given})
            assert reply.status_code == 401
            assert reply.json()["error"]["code"] == "invalid_api_key"


@pytest.mark.parametrize("path", ["../docs", "../redoc", "../openapi.json", "completions"])
def test_there_is_no_other_route(api, path):
    reply = api.http.get(path)
    assert reply.status_code == 404
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}


def refusal_of(api, url):
    with pytest.raises(openai.BadRequestError) as caught:
        api.ask(asking("?", data_url(api.pictures[0]), url), stream=True)
    assert caught.value.param == "messages[0].content[1]"
    return caught.value.body["message"]


def test_a_bad_picture_is_named(api):
    good = api.pictures[1].read_bytes()
    assert "'picture 2' is damaged" in refusal_of(api, data_url(good[:200]))
    assert "'picture 2' is not a picture" in refusal_of(api, data_url(b"NDims = 3\n"))
    assert "not valid base64" in refusal_of(api, data_url(good)[:27])


def test_no_picture_or_run_outlives_its_request(api, monkeypatch):
    opened, open_bytes, url = weakref.WeakSet(), protocol.open_bytes, data_url(api.pictures[0])
    monkeypatch.setattr(protocol, "open_bytes", lambda *a: opened.add(one := open_bytes(*a)) or one)
    monkeypatch.setattr(worker, "Monitor", lambda **k: opened.add(one := Monitor(**k)) or one)
    api.endpoint.worker._engine.clear_cache()
    gc.disable()  # with torch loaded, a full collection is too rare to rely on
    try:
        api.ask(asking("Whole?", url))
        list(api.ask(asking("Streamed?", url), stream=True))
        refusal_of(api, data_url(b"junk"))
        with pytest.raises(openai.BadRequestError):
            api.ask(asking("Long?" * 500, url))
        with api.ask(asking("Left?", url), max_tokens=1000, stream=True):
            assert opened
        wait_until(lambda: not opened)
    finally:
        gc.enable()


def test_no_url_is_fetched(api):
    with socket.create_server(("127.0.0.1", 0)) as own:
        assert "not fetched" in refusal_of(api, f"http://127.0.0.1:{own.getsockname()[1]}/a.png")
        own.setblocking(False)
        with pytest.raises(BlockingIOError):
            own.accept()


def test_files_are_read_only_under_the_named_folder(api, tmp_path, monkeypatch):
    root, outside = api.endpoint.media_root, write_picture(tmp_path / "outside.png", WIDE)
    (root / "link.png").symlink_to(outside)
    climbing = root / ".." / tmp_path.name / outside.name
    assert climbing.is_file()
    for path in (outside, climbing, root / "link.png", root, root / "missing", root / "%00"):
        assert "not a file under" in refusal_of(api, f"file://{path}")
    assert "as a data URL" in refusal_of(api, str(api.pictures[0]))
    monkeypatch.setattr(api.endpoint, "media_root", None)
    assert "reads no files" in refusal_of(api, api.pictures[0].as_uri())


@pytest.mark.parametrize(
    ("given", "param"),
    [
        ("{", None),
        ("{}", "messages"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"temperature": -1}, None),
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": {"type": "function"}}, "tool_choice"),
        ({"messages": [{"role": "user", "content": 5}]}, "messages[0]"),
    ],
)
def test_a_bad_body_is_a_400(api, given, param):
    content = given if isinstance(given, str) else json.dumps({"messages": asking("?")} | given)
    reply = api.http.post("chat/completions", content=content)
    error = reply.json()["error"]
    assert reply.status_code == 400
    assert error["type"] == "invalid_request_error"
    assert error["param"] == param


def test_a_body_has_a_size_limit_whether_or_not_it_states_its_length(api, monkeypatch):
    monkeypatch.setenv("PRUNESCOPE_MAX_API_BODY_BYTES", "1000")
    for content in (b" " * 3_000_000, iter([b" " * 600] * 2)):
        reply = api.http.post("chat/completions", content=content)
        assert reply.status_code == 413
        assert reply.json()["error"]["code"] == "request_too_large"


def test_the_command_serves_its_recipe_on_loopback(prunescope, monkeypatch):
    replies = []

    def serve_one_request(app, on_stop):
        def run(sockets):
            server = make_server(app, on_stop)
            (thread := threading.Thread(target=server.run, args=(sockets,))).start()
            host, port = sockets[0].getsockname()
            url, body = f"http://{host}:{port}/v1/chat/completions", {"messages": asking("?")}
            for key in ("wrong", KEY):
                headers = {"Authorization": f"Bearer {key}"}
                replies.append(httpx.post(url, json=body, headers=headers, trust_env=False))
            server.should_exit = True
            thread.join()

        return SimpleNamespace(run=run)

    monkeypatch.setattr("prunescope.app.cli.api.make_server", serve_one_request)
    monkeypatch.setenv("PRUNESCOPE_API_KEY", KEY)
    status, _, log = prunescope("api", "--port=0", "--method=fastvid", "--max-new-tokens=3")
    assert status == 0
    assert [reply.status_code for reply in replies] == [401, 200]
    assert replies[1].json()["usage"]["completion_tokens"] == 3
    assert "is at http://127.0.0.1:" in log
    assert "pass_video_url=True" in log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--api-key="], "key is empty"),
        (["--media-root=nowhere"], "no folder"),
        (["--method=blobs"], "for scans"),
        (["--method=fastv", "--set=layer=9"], "Cannot cut at layer 9"),
    ],
)
def test_the_command_refuses_what_no_request_could_use(prunescope, flags, cause):
    status, _, log = prunescope("api", "--port=0", *flags)
    assert status == 2
    assert cause in log


def test_a_port_that_is_in_use_is_refused(api, prunescope):
    assert "it is in use" in prunescope("api", f"--port={api.port}")[2]


def test_a_huge_picture_is_shrunk_before_it_is_converted():
    picture = Image.new("1", (12_400, 900))
    picture.paste(1, (0, 0, 6000, 900))
    picture.save(content := io.BytesIO(), "PNG")
    asked = protocol.ChatBody(messages=asking("?", data_url(content.getvalue())))
    media = asked.request(RECIPE, None).media
    assert media.size == (4134, 300)
    assert media.stored_size == picture.size  # which is what the limit on pixels counts
    assert media.frame(0)[-1, 1999:2001, 0].tolist() == [255, 0]
    assert asked.request(RECIPE.override(crop="0,0,9,9"), None).media.size == picture.size
