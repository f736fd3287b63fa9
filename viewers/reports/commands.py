"""A command, or a Python script, that repeats a run."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from prunescope.core.conversation import Conversation, Message
from prunescope.core.recipe import Recipe, budget_text, crop_text
from prunescope.core.times import TimeRange, time_range_text
from prunescope.records.run import Point

_WIDTH = 88
_AS_TEXT: dict[str, Callable[[Any], str]] = {
    "budget": budget_text,
    "crop": crop_text,
    "point": lambda point: ",".join(map(str, point)),
    "frame_range": lambda ends: "{}-{}".format(*ends),
    "time_range": time_range_text,
    "event": time_range_text,
    "window": lambda window: window if isinstance(window, str) else "{},{}".format(*window),
}


@dataclass(frozen=True)
class Repeatable:
    """All that decides a run."""

    model: str
    files: Sequence[str]
    question: str
    recipe: Recipe
    series: int | None = None
    pages: str | None = None
    mask: Sequence[str] = ()
    points: Sequence[Point] = ()
    events: Sequence[TimeRange] = ()
    dtype: str | None = None
    plugins: Sequence[str] = ()
    weights: str | None = None
    messages: Conversation = ()
    """A chat, in place of ``files``, ``question`` and the labels. Only Python can repeat one."""
    parts: Sequence[tuple[Sequence[str], str | None]] = ()
    """The files, and any page, of each part that ``messages`` name."""


def command_for(one: Repeatable) -> str:
    """Quoted for a POSIX shell."""
    words = ["prunescope", "run", *_paths(one.files)]
    for name, value in _flags(one):
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value is not None:
            text = _AS_TEXT.get(name, str)(value)
            # As a word of its own, a value that starts with a dash would be taken for a flag.
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def python_for(sides: Sequence[Repeatable]) -> str:
    """A program that prints each answer, and leaves the runs in ``run_1``, ``run_2`` and so on."""
    plugins = dict.fromkeys(path for side in sides for path in _paths(side.plugins))
    lines = ["import prunescope as ps", ""]
    lines += [_call("ps.methods.load_plugin", repr(path)) for path in plugins]
    earlier: list[str] = []
    for number, side in enumerate(sides, 1):
        # What sides share is loaded once, so that they share the model's cache too.
        setup = _setup(side)
        lines += [line for line in setup if line not in earlier]
        earlier = setup
        lines += ["", _run(f"run_{number}", side), f"print(run_{number}.answer)"]
    return "\n".join([*lines, ""])


def _flags(one: Repeatable) -> Iterator[tuple[str, object]]:
    yield from {"question": one.question, "series": one.series, "pages": one.pages}.items()
    yield from (("mask", path) for path in _paths(one.mask))
    yield from (("point", point) for point in one.points)
    yield from (("event", event) for event in one.events)
    for name, value in one.recipe.to_dict().items():
        if name == "set":
            yield from ((name, f"{knob}={setting}") for knob, setting in value.items())
        else:
            yield name, value
    yield from {"model": one.model, "dtype": one.dtype, "weights": one.weights}.items()
    yield from (("plugin", path) for path in _paths(one.plugins))


def _setup(side: Repeatable) -> list[str]:
    def loading(name: str, files: Sequence[str], pages: str | None) -> str:
        return _call(f"{name} = ps.load", repr(_source(files)), series=side.series, pages=pages)

    model = _call(
        "inspector = ps.Inspector", repr(side.model), dtype=side.dtype, weights=side.weights
    )
    if not side.messages:
        return [model, loading("media", side.files, side.pages), f"question = {side.question!r}"]
    parts = [loading(f"media_{number}", *part) for number, part in enumerate(side.parts)]
    return [model, *parts, "\n".join(["messages = [", *map(_message, side.messages), "]"])]


def _message(message: Message) -> str:
    start = f"    {{'role': {message.role!r}, 'content': "
    if message.content == (message.text,):
        return f"{start}{message.text!r}}},"
    items = (
        f"{{'type': 'text', 'text': {item!r}}}"
        if isinstance(item, str)
        else f"{{'type': 'image', 'image': media_{item}}}"
        for item in message.content
    )
    return "\n".join([f"{start}[", *(f"        {item}," for item in items), "    ]},"])


def _run(name: str, side: Repeatable) -> str:
    recipe = side.recipe.to_dict()
    if times := side.recipe.time_range:
        recipe["time_range"] = time_range_text(times)
    if side.messages:
        return _call(f"{name} = inspector.chat", "messages", **recipe)
    labels: dict[str, object] = {"mask": _source(side.mask), "point": [*side.points] or None}
    labels["event"] = [*map(time_range_text, side.events)] or None
    return _call(f"{name} = inspector.run", "media", "question", **labels, **recipe)


def _call(start: str, *arguments: str, **keywords: object) -> str:
    given = [*arguments, *(f"{k}={value!r}" for k, value in keywords.items() if value is not None)]
    if len(line := f"{start}({', '.join(given)})") <= _WIDTH:
        return line
    return "\n".join([f"{start}(", *(f"    {argument}," for argument in given), ")"])


def _source(files: Sequence[str]) -> str | list[str] | None:
    paths = _paths(files)
    return paths[0] if len(paths) == 1 else paths or None


def _paths(files: Sequence[str]) -> list[str]:
    """So that no name is taken for a flag, or for a user's home folder."""
    return [
        f"./{file}" if file.startswith("-") or (file.startswith("~") and "/" not in file) else file
        for file in files
    ]
