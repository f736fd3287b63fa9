"""Opens an input, a recipe or another turn in a session. A failure leaves the session as it was.

Where opening one changes a control, the session says so.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from prunescope import assets
from prunescope.app.page.inspect import labels
from prunescope.app.page.server import recordings
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.settings import BY_HAND, SIDES, Loan, Settings, SideName
from prunescope.app.page.server.state import Input
from prunescope.app.page.server.uploads import Entries, Upload, arrived
from prunescope.core import defaults, limits
from prunescope.core.errors import InputError, unknown
from prunescope.core.layout import layout_kind
from prunescope.core.recipe import Recipe, crop_text, method_name, takes_whole_preset, with_preset
from prunescope.core.times import time_range_text
from prunescope.media import Media, load
from prunescope.media.album import check_pixels, joined
from prunescope.media.document import with_pages
from prunescope.media.files import explained, formats_of, name_of, natural_order
from prunescope.media.masks import load_mask, with_points
from prunescope.media.readers.frame_stack import numbered_frames
from prunescope.media.readers.pages import numbered_document
from prunescope.media.sniff import sniff

_EXAMPLE_QUESTIONS = {*defaults.TRANSCRIPTIONS, *(example.question for example in assets.EXAMPLES)}
_SHARED_SIZE = {"tiles": None, "frames": None}


def uploaded(files: Upload, notices: list[str]) -> Input:
    """The input that an upload makes. Pictures that are no numbered run make an album."""
    with explained(name := name_of(paths := files.checked())):
        formats = formats_of(paths)
        several = len(formats) > 1 and set(formats.values()) == {"picture"}
        readers = numbered_document, numbered_frames
        separate = several and not any(read(list(formats), name) for read in readers)
    if separate:
        return Input(_joined((), paths, notices), files=(files,))
    return Input(load(paths), files=(files,), stacked=several)


def _unstacked(given: Input, notices: list[str]) -> Input:
    if not given.stacked:
        raise InputError("This input is not a numbered run of pictures.")
    return Input(_joined((), list(map(Path, given.media.paths)), notices), files=given.files)


def _extended(given: Input, files: Upload, notices: list[str]) -> Input:
    """The input with these pictures after its own, so that its tokens keep their ids."""
    if any(part.kind != "image" for part in given.media.parts):
        raise InputError("A picture can be added to other pictures, but not to a clip or scan.")
    media = _joined(given.media.parts, files.checked(), notices)
    if given.mask:
        notices.append("The labels were for a picture alone.")
    unlabelled = replace(given, mask=None, mask_files=None, lesion=None)
    return replace(unlabelled, media=media, files=(*given.files, files), frame=len(given.media))


def _joined(earlier: Sequence[Media], paths: list[Path], notices: list[str]) -> Media:
    # With no file of a known format, `load` says what is wrong.
    known = sorted([path for path in paths if sniff(path)] or paths, key=natural_order)
    limits.PICTURES.check(len(earlier) + len(known), "That would make")
    if strays := [path.name for path in paths if path not in known and path.name[0] != "."]:
        notices.append(f"Left out, as no picture: {', '.join(map(repr, strays)):.300}.")
    parts = list(earlier)
    for path in known:
        parts.append(part := load(path))
        if part.kind != "image":
            raise InputError(f"{part.name!r} is a clip or scan, not a picture. Open it alone.")
        check_pixels(parts)
    return joined(parts)


def open_example(session: Session, title: str) -> None:
    examples = {example.title: example for example in assets.EXAMPLES}
    if not (example := examples.get(title)):
        raise unknown("example", title, examples)
    media, asked = load(example.path), session.state.own_settings.question
    mask = load_mask(assets.FOLDER / example.mask, media) if example.mask else None
    mask = with_points(mask, example.point, media)
    notices = [] if asked in _EXAMPLE_QUESTIONS else ["The example brought its own question."]
    given = Input(media, mask)
    settings = _carried_over(session, given, notices).changed({"question": example.question})
    usual = settings.changed({"percent": Settings.percent})
    with suppress(InputError):  # a bad value in a control, which the session then names
        if usual != settings and recordings.comparison_for(given, usual, None):
            settings = usual
            notices.append(f"The budget is back at {usual.percent:g}%, as in the recording.")
    session.open(given, settings, " ".join(notices))


def open_upload(session: Session, entries: Entries) -> None:
    asked, notices = session.state.own_settings.question, list[str]()
    with arrived(entries) as files:
        given = _labelled(uploaded(files, notices), notices)
        general = defaults.PAGE_QUESTION if given.media.document else assets.PLAIN_QUESTION
        if asked in _EXAMPLE_QUESTIONS - {assets.PLAIN_QUESTION, *defaults.TRANSCRIPTIONS}:
            notices.insert(0, "The example's question was replaced by a general one.")
        changes = {"question": general} if asked in _EXAMPLE_QUESTIONS else {}
        open_input(session, given, changes, notices)


def open_pages(session: Session, pages: str) -> None:
    given = session.state.input
    if (media := with_pages(given.media, pages)) is not given.media:
        open_input(session, Input(media, files=given.files, stacked=given.stacked), {})


def add_pictures(session: Session, entries: Entries) -> None:
    """Add pictures to the turn on show, and ask it again."""
    notices = list[str]()
    with arrived(entries) as files:
        open_input(session, _extended(session.state.input, files, notices), {}, notices)


def separate_pictures(session: Session) -> None:
    notices = list[str]()
    open_input(session, _unstacked(session.state.input, notices), {}, notices)


def open_series(session: Session, series: int) -> None:
    given = session.state.input
    other, notices = Input(load(given.media.paths, series=series), files=given.files), list[str]()
    open_input(session, _labelled(other, notices), {}, notices)


def _labelled(given: Input, notices: list[str]) -> Input:
    """A fault in a study's labels must not cost the scan."""
    try:
        return labels.with_own_labels(given)
    except InputError as error:
        notices.append(f"The study's labels were left out. {error}")
        return given


def open_earlier(session: Session, id: str) -> None:
    if not (found := [entry for entry in session.state.history if entry.id == id]):
        raise InputError("That comparison is no longer in the history.")
    session.go_to(found[0])


def open_recipe(session: Session, side: SideName, entries: Entries) -> None:
    with arrived(entries) as files:
        path = files.checked()[0]
        recipe = Recipe.load(path)
    files.remove()
    baseline, scope = recipe, "Its budget, sampling and answer length hold for both sides."
    prunes = recipe.fast or method_name(recipe) != defaults.UNPRUNED
    if not prunes and (recipe.tiles or recipe.frames):  # or it would be compared with itself
        baseline, scope = Recipe(), "The other side and the unpruned run have the default size."
    changes = dict.fromkeys(SIDES, _SHARED_SIZE) | recipe_settings(side, recipe, baseline)
    session.change(changes, notice=f"Side {side.upper()} now has the recipe {path.name!r}. {scope}")


def open_card(session: Session, side: SideName, method: str) -> None:
    """Run a card of All methods on that side, with nothing that the side had set before."""
    own = session.state.settings.side(side)
    cleared = own.encoder or own.knobs.get(method) or own.question or own.tiles or own.frames
    notice = f"Side {side.upper()} runs as the card did, without the settings that it had."
    changes = {side: side_settings(Recipe(method=method)) | {"question": ""}, "count": None}
    session.change(changes, notice=notice if cleared else "")


def side_settings(recipe: Recipe) -> dict[str, Any]:
    """The changes after which a side has this recipe's method, knobs and encoder, and no more."""
    if takes_whole_preset(recipe):
        return {"preset": True, **_SHARED_SIZE}
    recipe = with_preset(recipe)
    method = method_name(recipe)
    own = {"method": method, "encoder": recipe.encoder or "", "knobs": {method: recipe.set}}
    if method == BY_HAND:
        own["strokes"] = ()
    return {"preset": False, **own, **_SHARED_SIZE}


def recipe_settings(side: SideName, recipe: Recipe, baseline: Recipe) -> dict[str, Any]:
    """The changes after which ``side`` runs ``recipe``, against the sizes of ``baseline``."""
    own = side_settings(recipe)
    if recipe.tiles != baseline.tiles:
        own["tiles"] = recipe.tiles
    if recipe.frames != baseline.frames:
        own["frames"] = recipe.frames
    if not own["preset"]:
        recipe = with_preset(recipe)
    budget, window = recipe.budget or defaults.DEFAULT_BUDGET, recipe.window or ""
    first, last = recipe.frame_range or (None, None)
    return {
        side: own,
        **({"count": budget} if isinstance(budget, int) else {"percent": round(100 * budget, 6)}),
        "budget_counts": recipe.budget_counts,
        "positions": recipe.positions or "keep",
        "max_new_tokens": recipe.max_new_tokens,
        "tiles": baseline.tiles,
        "frames": baseline.frames,
        "first": first,
        "last": last,
        "time_range": time_range_text(recipe.time_range) if recipe.time_range else "",
        "crop": crop_text(recipe.crop or ""),
        "sampling": recipe.sampling or "",
        "window": window if isinstance(window, str) else "{:g},{:g}".format(*window),
    }


def pair_settings(a: Recipe, b: Recipe, baseline: Recipe) -> dict[str, Any]:
    """The changes after which the sides repeat two runs of a study. ``a`` sets what they share."""
    changes = recipe_settings("a", a, baseline) | {"b": recipe_settings("b", b, baseline)["b"]}
    return (
        changes | {name: changes[name] | {"question": ""} for name in SIDES} | {"precision": "full"}
    )


def open_input(
    session: Session,
    given: Input,
    changes: dict[str, Any],
    notices: list[str] | None = None,
    lent: dict[str, Any] | None = None,
) -> None:
    """Show an input, and apply ``changes``. Those in ``lent`` hold only while it is open."""
    notices = notices or []
    settings = _carried_over(session, given, notices, lends=bool(lent)).changed(changes)
    if lent:
        given = replace(given, loan=Loan(settings.changed(lent), settings))
    session.open(given, settings.changed(lent or {}), " ".join(notices))


def _carried_over(
    session: Session, given: Input, notices: list[str], *, lends: bool = False
) -> Settings:
    """The settings, without those that made sense only for the last input."""
    state = session.state
    settings = state.settings if given.loan is state.input.loan else state.own_settings
    if not lends and replace(settings, question=state.settings.question) != state.settings:
        notices.append("The settings that came with the last question went with it.")
    for name in filter(settings.painted, SIDES):
        notices.append(
            f"The tokens painted on side {name.upper()} were for the last input. History has them."
        )
    settings = settings.unpainted()
    for reset, notice in _outdated(session, settings, given):
        settings = settings.changed(reset)
        notices.append(notice)
    return settings


def _outdated(
    session: Session, settings: Settings, given: Input
) -> Iterator[tuple[dict[str, Any], str]]:
    media = given.media
    if session.state.input.turns and not given.turns:
        yield {}, "Another input starts a new conversation. History has the last one."
    if (settings.first, settings.last) != (None, None) or settings.time_range:
        whole = {"first": None, "last": None, "time_range": ""}
        yield whole, "The range that you set was for the last input."
    if settings.crop.strip().lower() not in ("", "body", "none"):
        yield {"crop": ""}, "The crop that you set was for the last input."
    if settings.sampling == "mask" and not given.mask:
        yield labels.EVEN_AGAIN
    if settings.window and media.fingerprint != session.state.input.media.fingerprint:
        yield {"window": ""}, "The window that you set was for the last scan."
    for name in SIDES:
        side, label = settings.side(name), f"Side {name.upper()} is back on its opening method"
        found = side.method and session.host.runtime().methods.get(side.method)
        if found and layout_kind(media.kind) not in found.suits:
            yield {name: {"method": None}}, f"{label}, as {found.title} does not take this input."


def attach(session: Session, entries: Entries) -> None:
    """Hold pictures for the next question."""
    with arrived(entries) as files:
        _extended(session.state.input, files, [])  # so that a bad one is refused now
        session.attach((*session.state.attached, files))


def follow_up(session: Session) -> None:
    """Keep the turn on show, and ask the next question, with any pictures that wait for it."""
    state = session.state
    question = state.settings.next_question
    if not state.answered:
        raise InputError("A follow-up needs both sides' answers. Wait for them, or press Ask.")
    if state.shown.query("a").question != state.shown.query("b").question:
        raise InputError(
            "The sides were asked different questions, so there is no one answer to follow up. "
            "Clear side B's question under Options."
        )
    if not question.strip():
        raise InputError("The question is empty.")
    given, notices = replace(state.input, turns=(*state.input.turns, state.shown)), list[str]()
    for files in state.attached:
        given = _extended(given, files, notices)
    session.attach(())
    session.edit({"question": question, "next_question": "", "b": {"question": ""}})
    if state.attached:
        open_input(session, given, {}, notices)
    else:
        session.open(given, session.state.settings)


def open_turn(session: Session, number: int) -> None:
    """Show a turn as it was answered. The turns after it stay listed."""
    if number not in range(len(turns := session.state.turns)):
        raise InputError("That turn is no longer in the conversation.")
    session.go_to(turns[number], later=turns[number + 1 :])


def start_anew(session: Session) -> None:
    """The pictures and settings stay, and the first question comes back."""
    state = session.state
    first = {"question": state.turns[0].settings.question}
    session.open(replace(state.input, turns=()), state.settings.changed(first))
