"""The Knowledge screen: SKIP's answer from passages, beside the dense pipeline's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING

from fastapi import APIRouter

from prunescope import assets
from prunescope.app.page.markup import CONTROLS, macros
from prunescope.app.page.server.handlers import Form, OwnSession, Reply, Uploaded
from prunescope.app.page.server.jobs import Job, Status
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.uploads import arrived
from prunescope.core.progress import Monitor
from prunescope.media import load
from prunescope.records.skip import DENSE, Parts, SkipAnswer
from prunescope.skip.passages import Passage, read_passages
from prunescope.viewers.canvas.sections import frame_file, frame_plane
from prunescope.viewers.markup import data_url
from prunescope.viewers.reports import skip as views

if TYPE_CHECKING:
    from prunescope.skip.index import PassageIndex

_LISTED, _POLL_SECONDS = 50, 0.2
_PAGE = macros("knowledge/knowledge")

router = APIRouter(prefix="/knowledge")


@dataclass
class Passages:
    """A visitor's own passages or, with no arguments, the example ones. They stay in memory."""

    items: list[Passage] = field(default_factory=lambda: read_passages([assets.PASSAGES]))
    files: Sequence[str] = ()
    """The names of the uploads that they were read from."""
    notes: Sequence[str] = ()
    _index: "PassageIndex | None" = None

    def index(self, embedder: str, monitor: Monitor) -> "PassageIndex":
        from prunescope.skip.index import PassageIndex  # only now, as it imports torch

        if self._index is None or self._index.embedder.name != embedder:
            self._index = PassageIndex(self.items, embedder, report=monitor.report)
        return self._index


@dataclass
class Desk:
    """What a session has on this screen."""

    passages: Passages = field(default_factory=Passages)
    status: Status = field(default_factory=Status)
    job: Job | None = None
    answer: dict[str, str] = field(default_factory=dict)
    """The last one, as HTML by element. It is back after Stop or a failure."""
    waiting: dict[str, str] = field(default_factory=dict)
    """In its place, while the next has not come."""

    def note(self, job: Job, status: Status) -> None:
        if job is self.job:
            self.status = status

    def use(self, passages: Passages) -> None:
        """Take other passages. An answer from the last ones goes, even one that is under way."""
        if self.job:
            self.job.cancel()
        self.passages = passages
        self.job = None
        self.status = Status()
        self.answer = {}


@router.post("/answer")
def show_answer(session: OwnSession) -> Reply:
    desk, scene = session.held(Desk), session.state.shown.scene
    status = desk.status  # read first, so that a finished job's answer is all there
    media, frames = scene.sample.media, scene.sample.frames
    picture = f"prunescope/scenes/{scene.id}/frames/{frame_plane(media)}/{frames[len(frames) // 2]}"
    html = dict.fromkeys(["knowledge-lead", "knowledge-answers", "edges"], "") | {
        "knowledge-status": CONTROLS.status(status),
        "knowledge-input": _PAGE.input(picture, media.name),
        "about-passages": _PAGE.about(desk.passages),
        "listed-passages": _PAGE.listed(desk.passages, _LISTED),
        "regions": _PAGE.picture(picture, media.name),
    }
    shown = desk.waiting if status.busy and desk.waiting else desk.answer
    return Reply(html | shown, again=_POLL_SECONDS if status.busy else None)


@router.post("/stop")
def stop(session: OwnSession) -> None:
    session.stop_other()


@router.post("/remove")
def remove_passages(session: OwnSession) -> None:
    session.held(Desk).use(Passages())


@router.post("/passages")
def take_passages(entries: Uploaded, session: OwnSession) -> None:
    notes: list[str] = []
    with arrived(entries) as upload:
        found = read_passages(upload.checked(), notes.append)
    upload.remove()
    session.held(Desk).use(Passages(found, [file.name for file in upload.files], notes))


@router.post("/ask")
def ask(form: Form, session: OwnSession) -> None:
    """An example brings its own picture and passages, and leaves the visitor's as they are."""
    example = {one.title: one for one in assets.KNOWLEDGE_EXAMPLES}.get(form.get("pick", ""))
    chosen = form.get("parts", "").split(",")
    parts = Parts(**{part.name: part.name in chosen for part in fields(Parts)})
    desk = session.held(Desk)
    desk.job = job = Job(desk.note)
    desk.status = Status("Starting", busy=True)
    desk.waiting = {"listed-passages": ""}
    if example:
        picture = data_url(*frame_file(load(example.path), "axial", 0))
        desk.waiting["regions"] = _PAGE.picture(picture, example.title)
    question = form.get("question", "")
    session.start_other(job, lambda: _answer(session, job, example, question, parts))


def _answer(
    session: Session, job: Job, example: assets.Example | None, question: str, parts: Parts
) -> None:
    session.host.runtime()  # first, as two threads that import torch at once can deadlock
    from prunescope.engine import Request, check_question
    from prunescope.skip import pipeline

    desk, state, monitor = session.held(Desk), session.state, job.monitor()
    media, mask, settings = state.input.media, state.input.mask, state.own_settings
    passages = desk.passages
    if example:
        media, mask, settings = load(example.path), None, replace(settings, crop="")
        question, passages = example.question, Passages()
    asked = Request(media, check_question(question), settings.baseline(media), mask)
    engine = session.host.engine(settings.model, monitor)
    sample = session.host.sample(settings.model, media, asked.recipe, mask)
    index = passages.index(pipeline.embedder_for(engine), monitor)
    own = pipeline.ask(engine, index, asked, parts, monitor)

    def show(dense: SkipAnswer | None) -> None:
        monitor.check()
        plot = CONTROLS.plot(views.time_plot(own, dense), "Time by stage")
        desk.answer = {
            "knowledge-lead": CONTROLS.conclusion(views.conclusion(own, dense)),
            "regions": views.regions_view(own, sample.media, sample.frames),
            "knowledge-answers": views.answer_cards(own, dense) + plot + views.costs(own, dense),
            "edges": views.edges_table(own),
            "listed-passages": "",
        }
        desk.waiting = {}

    show(None)
    show(pipeline.ask(engine, index, asked, DENSE, monitor))
