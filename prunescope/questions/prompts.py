"""How a question of a file becomes a request: its wording, its input and its frames."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from string import ascii_uppercase
from typing import Any

from prunescope.core.defaults import PAGE_QUESTION, PAGE_TOKENS, TRANSCRIPTIONS
from prunescope.core.errors import InputError, require_count, require_text, unknown
from prunescope.core.hardware import default_frames
from prunescope.core.recipe import Recipe, crop_text
from prunescope.engine import Request
from prunescope.engine.model import ModelInfo
from prunescope.media import Media
from prunescope.media.masks import Mask, load_mask
from prunescope.media.sampling import fewer_frames_note, take_sample
from prunescope.questions import load_input
from prunescope.questions.inputs import read_subtitles, with_subtitles
from prunescope.questions.marking import MATCHES, describe
from prunescope.questions.marking.metrics import LONG_METRICS, METRICS, has_long_label
from prunescope.records.questions import RULES, PromptOptions, Question
from prunescope.records.study import Failure

OPTIONS = tuple(field.name for field in fields(PromptOptions))
_ASKS_FOR_A_WORD = re.compile(r"\b(?:(?:one|single|1)[- ]word|(?:in|with) a word)\b", re.IGNORECASE)
_MME_ENDING = re.compile(r"\s*Please answer yes or no\.$", re.IGNORECASE)
_TOKEN = re.compile(rb"[A-Za-z]{1,4}|\S")  # about what a small vocabulary makes of a label
_LONGEST_PREVIEW = 300
UNNAMED = 0
"""The ``frames`` of prompt options until `fitted_options` has filled them in."""
_NO_PICTURE = Recipe(method="manual", tiles=1)


def prompt_options(frames: int, **given: Any) -> PromptOptions:
    """Checked here, so that a slip is not found only after the model has loaded."""
    options = PromptOptions(frames, **{k: value for k, value in given.items() if value is not None})
    shared = shared_recipe(replace(options, crop=given.get("crop")))
    if require_text("match", options.match) not in MATCHES:
        raise unknown("way to match", options.match, MATCHES)
    checked = replace(
        options,
        tiles=shared.tiles,
        window="{},{}".format(*shared.window)
        if isinstance(shared.window, tuple)
        else shared.window,
        crop=shared.crop and crop_text(shared.crop),
        sampling=shared.sampling or "even",
        rules=RULES,
        suffix=require_text("suffix", options.suffix),
        short_tokens=require_count("--short-tokens", options.short_tokens),
        long_tokens=require_count("--long-tokens", options.long_tokens),
    )
    named = (name for name in ("suffix", "short_tokens") if given.get(name) is not None)
    return replace(checked, explicit=tuple(name for name in named if not _given(checked, name)))


def prompt_of(question: Question, options: PromptOptions) -> str:
    text, suffix, gap = question.text, options.suffix.strip(), " "
    wanted = bool(question.answers) and not _ASKS_FOR_A_WORD.search(text)
    if question.metric and not _given(options, "suffix"):
        suffix, gap = METRICS[question.metric].suffix, "\n"
    if has_long_label(question.answers) and not _given(options, "suffix"):
        wanted = False
    if question.metric == "mme" and suffix:
        text = _MME_ENDING.sub("", text)
    if question.hint:
        text = f"Context: {question.hint}\n{text}"
    if question.options:
        lettered = zip(ascii_uppercase, question.options, strict=False)
        text += "".join(f"\n{letter}. {option}" for letter, option in lettered if option)
        wanted, gap = True, "\n"
    return f"{text}{gap}{suffix}" if wanted and suffix.lower() not in text.lower() else text


def answer_length(question: Question, options: PromptOptions) -> int | None:
    """The most tokens that its answer may have. None is as many as a page needs."""
    if question.text in TRANSCRIPTIONS and not _given(options, "long_tokens"):
        return None
    if not question.answers:
        return options.long_tokens
    is_long = question.metric in LONG_METRICS
    if _given(options, name := "long_tokens" if is_long else "short_tokens"):
        return int(getattr(options, name))
    usual = METRICS[question.metric].tokens if question.metric else options.short_tokens
    # A right answer that cannot fit would be marked wrong under every recipe.
    needed = min(len(_TOKEN.findall(label.encode())) for label in question.answers)
    return usual if needed < usual and not is_long else max(2 * needed, options.long_tokens)


def preview(questions: Sequence[Question], options: PromptOptions) -> dict[str, str]:
    """What to show before the model loads, by title, so that a misread file is seen at once."""
    own = " (or the model's own, if it has one)" * (questions[0].text == PAGE_QUESTION)
    expected = expected_text(questions[0]) or "none is given"
    return {
        "First prompt": prompt_of(questions[0], options) + own,
        "Expected answer": expected[:_LONGEST_PREVIEW] + "…" * (len(expected) > _LONGEST_PREVIEW),
        "Metric": describe(questions, options).removeprefix("Marked by "),
    }


def expected_text(question: Question) -> str:
    return " | ".join(dict.fromkeys(question.answers))


def _given(options: PromptOptions, name: str) -> bool:
    return name in options.explicit or getattr(options, name) != getattr(PromptOptions, name)


def shared_recipe(options: PromptOptions) -> Recipe:
    names = "tiles", "window", "crop", "sampling", "positions"
    return Recipe(**{name: getattr(options, name) for name in names})


def open_input(question: Question) -> Media:
    with naming(question):
        media = load_input(question)
        if question.media and media.fingerprint != question.fingerprint:
            raise InputError(f"{media.name!r} has changed since the work began.")
    return media


@contextmanager
def naming(question: Question) -> Iterator[None]:
    """Add the question's line to any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(Failure(question.line, str(error)).message) from error


def request_of(
    media: Media,
    question: Question,
    options: PromptOptions,
    recipe: Recipe,
    mask: Mask | None = None,
) -> Request:
    """The request that asks a question. ``mask`` is its own, if the caller has that open."""
    recipe = shuffled_for(question.fingerprint, recipe) if question.media else _NO_PICTURE
    complete = recipe.override(
        frames=recipe.frames or options.frames,
        max_new_tokens=answer_length(question, options),
        time_range=question.time_range or None,
        **shared_recipe(options).override(tiles=recipe.tiles).to_dict(),
    )
    prompt = prompt_of(question, options)
    if question.subtitles:  # at the baseline's frames, so that every recipe gets one prompt
        seconds = take_sample(media, complete.override(frames=options.frames)).seconds or []
        prompt = with_subtitles(prompt, read_subtitles(question.subtitles), seconds)
    if options.sampling != "mask" or not question.mask:
        return Request(media, prompt, complete)
    return Request(media, prompt, complete, mask or load_mask(question.mask, media))


def shuffled_for(fingerprint: str, recipe: Recipe) -> Recipe:
    """Random selection with a seed of this input's own, or it would keep the same places in all."""
    if recipe.method != "random":
        return recipe
    seed = int(recipe.set.get("seed", 0)) + zlib.crc32(fingerprint.encode())
    return recipe.override(set={"seed": seed % 2**32})


def frames_for(model: ModelInfo, note: Callable[[str], None]) -> int:
    if (usual := default_frames(model.device)) > model.most_frames:
        note(fewer_frames_note(model.most_frames, usual, "frames or slices"))
    return min(usual, model.most_frames)


def fitted_options(
    options: PromptOptions,
    questions: Sequence[Question],
    model: ModelInfo,
    note: Callable[[str], None],
) -> PromptOptions:
    """The options with the model's own defaults for what the user did not name."""
    if model.own_prompt:
        length = options.long_tokens if _given(options, "long_tokens") else PAGE_TOKENS
        options = replace(options, tiles=options.tiles or model.own_tiles, long_tokens=length)
    if options.frames != UNNAMED:
        if options.frames > model.most_frames and any(q.kind != "image" for q in questions):
            note(
                f"Where {options.frames} frames do not fit the model unpruned, the unpruned row "
                f"has {model.most_frames}, and each downscale row as many tokens as its budget."
            )
        return options
    # Pictures need no fitting, and work on them that was stored with the usual count can go on.
    unused = all(question.kind == "image" for question in questions)
    frames = default_frames(model.device) if unused else frames_for(model, note)
    return replace(options, frames=frames)


def in_own_words(question: Question, model: ModelInfo) -> Question:
    """A page's transcription, asked as a model that converts documents was trained to be."""
    wanted = model.own_prompt and question.text == PAGE_QUESTION
    return replace(question, text=str(model.own_prompt)) if wanted else question
