"""What the form of a new sweep or tuning does."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import gradio as gr

from prunescope.app.page.files import Upload
from prunescope.app.page.jobs import Job, Status
from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.evaluate.form import Form
from prunescope.app.page.screens.visit import Visit, refusing
from prunescope.app.page.screens.widgets import QUIET, Show, Updates, stream_job
from prunescope.app.page.session import Session
from prunescope.app.page.store import NO_FOLDER, ResultStore
from prunescope.app.page.sweep_runner import SweepRunner
from prunescope.core.errors import InputError
from prunescope.viewers.markup import PAGE

if TYPE_CHECKING:
    from prunescope.app.page.tasks.draft import Draft

_TYPING_SECONDS = 0.25
_LABELS = {"upload": "Uploaded: {}", "example": "The example questions", "results": "{}"}


class FormEvents:
    """Whatever imports torch is imported only in an event, after `import_work`."""

    def __init__(self, form: Form, runner: SweepRunner, visit: Visit) -> None:
        self._form, self._runner, self._visit = form, runner, visit
        self._drafts: WeakKeyDictionary[Session, Draft] = WeakKeyDictionary()

    def listen(self, opened: Any, deleted: Any) -> Any:
        """Given the events after the screen opens and a sweep is deleted, that after a start."""
        form, token = self._form, self._visit.token
        given: set[Any] = {token, *form.controls}
        menus = [form.questions, form.methods, form.tried, form.metric]
        listed = opened(self._list, [token, form.questions], menus, **QUIET)
        deleted(self._list, [token, form.questions], menus, **QUIET)
        raw: dict[str, Any] = QUIET | {"preprocess": False}
        taken = form.upload.upload(self._take, [form.upload, token], form.questions, **raw)
        form.command.change(form.for_command, form.command, [*form.for_command("eval")], **QUIET)
        # Not one at a time, so that a change need not wait for a large file to be read.
        eager: dict[str, Any] = QUIET | {"trigger_mode": "multiple"}
        shown = [form.preview, form.work]
        changed = partial(gr.on, [control.change for control in form.controls])
        for event in (listed.then, taken.success, changed):
            event(self._check, given, shown, **eager)
        self._visit.opens(form.preview, self._open, [])
        once: dict[str, Any] = QUIET | {"trigger_mode": "once"}
        return form.start.click(self._start, given, **once).success

    def _draft(self, session: Session, store: ResultStore) -> "Draft":
        self._runner.import_work()
        from prunescope.app.page.tasks.draft import Draft

        return self._drafts.setdefault(session, Draft(store))

    def _list(self, token: str, chosen: str | None, request: gr.Request) -> list[Any]:
        session = self._visit.session(token, request)
        draft = self._draft(session, self._visit.store(request))
        draft.forget_deleted()
        files = self._files(draft, chosen)
        from prunescope.questions.marking.metrics import ACCURACY, METRICS

        methods = [(m.title, name) for name, m in session.host.runtime().methods.items()]
        metrics = [*self._form.metric.choices, ACCURACY, *METRICS]
        return [files, *(gr.update(choices=choices) for choices in (methods, methods, metrics))]

    def _files(self, draft: "Draft", chosen: str | None) -> Any:
        labels = {
            f"{origin}:{name}": _LABELS[origin].format(name) for origin, name in draft.files()
        }
        return widgets.offer(labels, chosen)

    def _take(self, files: list[dict[str, Any]], token: str, request: gr.Request) -> Any:
        draft = self._draft(self._visit.session(token, request), self._visit.store(request))
        with refusing():
            draft.take(Upload(files))
        return self._files(draft, None)

    async def _check(self, values: Updates, request: gr.Request) -> AsyncIterator[Updates]:
        """Shows what the file holds, and then how much work is asked for."""
        session, form = self._visit.session(values[self._visit.token], request), self._form
        if not values[form.questions]:  # they have not been listed yet
            return
        host, own = session.host, list[Job]()
        store = self._visit.store(request)

        def start(job: Job, work: Callable[[], None]) -> None:
            own.append(job)
            host.queue.start_in_background(job, work)

        def work(job: Job, show: Show) -> None:
            draft = self._draft(session, store)
            from prunescope.app.page.screens.evaluate import previews
            from prunescope.app.page.tasks import sweeps

            draft.begin(job)
            job.quiet_monitor().stop.wait(_TYPING_SECONDS)
            settings = form.settings(values, session.state.settings.model)
            try:
                content = draft.read(settings, job.monitor().report)
            except InputError as error:
                show({form.preview: PAGE.status(Status(str(error), failed=True))})
                show({form.work: ""})
                return
            show({form.preview: previews.of_questions(content)})
            planned = sweeps.plan(settings, content)
            if not store.root:
                raise InputError(NO_FOLDER)
            show({form.work: previews.of_work(planned, settings.origin)})

        async for updates in stream_job(start, work, form.work):
            if own[0].cancelled:  # a later check has taken its place
                return
            yield updates

    def _start(self, values: Updates, request: gr.Request) -> None:
        session = self._visit.session(values[self._visit.token], request)
        store = self._visit.store(request)
        draft = self._draft(session, store)
        from prunescope.app.page.tasks import sweeps

        with refusing():
            settings = self._form.settings(values, session.state.settings.model)
            sweeps.plan(settings, draft.read(settings))
            name = self._runner.start(store, settings, draft.upload)
        if settings.origin == "upload":
            draft.swept_as = name

    def _open(self, session: Session, store: ResultStore, question: str) -> None:
        self._draft(session, store).open_question(session, question)
