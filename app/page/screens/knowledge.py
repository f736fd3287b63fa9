"""The Knowledge screen: SKIP's answer from passages, beside the dense pipeline's."""

from collections.abc import AsyncIterator
from dataclasses import fields, replace
from typing import Any

import gradio as gr

from prunescope import assets
from prunescope.app.page.files import Upload
from prunescope.app.page.jobs import Job, Status
from prunescope.app.page.passages import SessionPassages
from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.visit import Visit
from prunescope.app.page.screens.widgets import QUIET, Show, Updates, stream_job
from prunescope.core.errors import InputError
from prunescope.media import load
from prunescope.records.skip import DENSE, RE_CREATION, Parts
from prunescope.skip.passages import read_passages
from prunescope.viewers.markup import HTML, PAGE
from prunescope.viewers.reports import skip as views

_ABOUT = (
    "Some questions need more than the picture. SKIP keeps the tokens that matter, looks up "
    "passages for what they show, and answers from those. Try an example, or ask about "
    "your own input."
)
_TITLES = {"qvs": "QVS", "focus": "Focus in front"}
_NO_PASSAGES = (
    "Until you give passages (JSON Lines, CSV, text or Markdown), the example ones serve."
)
_LISTED = 50


class KnowledgeScreen:
    def __init__(self) -> None:
        widgets.report(PAGE.introduction("Knowledge", f"{_ABOUT} {RE_CREATION}"))
        with gr.Row(elem_classes="chips"):
            self.examples = {
                example: gr.Button(example.title, size="sm", min_width=0)
                for example in assets.KNOWLEDGE_EXAMPLES
            }
            self.upload = gr.UploadButton(
                "Your passages…", file_count="multiple", size="sm", min_width=0, elem_id="passages"
            )
            self.remove = gr.Button(
                "Remove your passages",
                size="sm",
                min_width=0,
                visible=False,
                elem_id="remove-passages",
            )
        self.about = widgets.report(elem_id="about-passages")
        with gr.Row(elem_classes="action"):
            self.question = gr.Textbox(
                label="Question for the passages",
                placeholder="Ask about the input that is open under Inspect",
                container=False,
                scale=3,
                elem_id="knowledge-question",
            )
            self.ask = gr.Button(
                "Ask the passages", variant="primary", size="md", scale=0, elem_id="knowledge-ask"
            )
            self.stop = gr.Button(
                "Stop", size="md", scale=0, min_width=70, elem_id="knowledge-stop"
            )
        names = [part.name for part in fields(Parts)]
        self.parts = gr.CheckboxGroup(
            [(_TITLES.get(name, name.replace("_", " ").capitalize()), name) for name in names],
            value=[name for name in names if getattr(Parts, name)],
            label="Parts",
            container=False,
            show_label=False,
            elem_id="parts",
        )
        self.preview = widgets.report(elem_id="example-passages")
        self.status = widgets.report(elem_id="knowledge-status", elem_classes="status")
        with gr.Row():
            with gr.Column(scale=2, min_width=300):
                self.regions = widgets.report(elem_id="regions")
            with gr.Column(scale=3, min_width=340):
                self.answers = widgets.report(elem_id="knowledge-answers")
                self.edges = widgets.report(elem_id="edges")

    @property
    def results(self) -> list[gr.HTML]:
        return [self.regions, self.answers, self.edges, self.preview]

    def showing(self, held: SessionPassages) -> Updates:
        """Names the passages in use, and lists them unless there is an answer to show."""
        about, title = _NO_PASSAGES, "The example passages"
        if held.files:
            files = ", ".join(held.files)
            about = f"Passages of your own: {len(held.passages):,}. Your questions are answered "
            about += f"from {files:.300}. The examples bring their own. {' '.join(held.notes)}"
            title = "Your passages" + f": the first {_LISTED}" * (len(held.passages) > _LISTED)
        rows = ([passage.id, passage.text] for passage in held.passages[:_LISTED])
        listed = HTML.table(["Id", "Text"], rows, "ps-broken ps-tall", title)
        return {
            self.about: HTML.hints([about]),
            self.remove: gr.update(visible=bool(held.files)),
            **dict.fromkeys(self.results, ""),
            **(held.answer or {self.preview: listed}),
        }


class KnowledgeEvents:
    def __init__(self, view: KnowledgeScreen, visit: Visit, tab: gr.Tab) -> None:
        self._view, self._visit = view, visit
        inputs = {visit.token, view.question, view.parts}
        shown = [view.about, view.remove, view.status, *view.results]
        raw: dict[str, Any] = QUIET | {"preprocess": False}
        self._examples: dict[Any, assets.Example] = {
            button: example for example, button in view.examples.items()
        }
        clicks = [button.click for button in (view.ask, *self._examples)]
        gr.on([view.question.submit, *clicks], self._ask, inputs, shown, **raw)
        opened = visit.keeps(tab, [view.question, view.parts])
        opened(self._show, visit.token, shown, **raw)
        view.upload.upload(self._take, [view.upload, visit.token], shown, **raw)
        view.remove.click(self._remove, visit.token, shown, **raw)
        view.stop.click(self._stop, visit.token, **raw)

    def _stop(self, token: str, request: gr.Request) -> None:
        self._visit.session(token, request).stop_other()

    def _show(self, token: str, request: gr.Request) -> Updates:
        return self._view.showing(self._visit.session(token, request).passages)

    def _remove(self, token: str, request: gr.Request) -> Updates:
        return self._use(SessionPassages(), token, request)

    def _use(self, passages: SessionPassages, token: str, request: gr.Request) -> Updates:
        """An answer from the last ones goes with them, even one that is under way."""
        session = self._visit.session(token, request)
        session.stop_other()
        session.passages = passages
        return self._view.showing(passages) | {self._view.status: ""}

    def _take(self, files: list[dict[str, Any]], token: str, request: gr.Request) -> Updates:
        notes: list[str] = []
        try:
            upload = Upload(files)
            try:
                passages = read_passages(upload.checked(), notes.append)
            finally:
                upload.remove()
        except InputError as error:
            return {self._view.status: PAGE.status(Status(str(error), failed=True))}
        names = [file.name for file in upload.files]
        return self._use(SessionPassages(passages, names, notes), token, request)

    async def _ask(
        self, values: Updates, request: gr.Request, event: gr.EventData
    ) -> AsyncIterator[Updates]:
        """An example brings its own picture and passages, and leaves the user's as they are."""
        session = self._visit.session(values[self._visit.token], request)
        view, example = self._view, self._examples.get(event.target)
        held = session.passages
        parts = Parts(**{part.name: part.name in values[view.parts] for part in fields(Parts)})

        def work(job: Job, show: Show) -> None:
            # Only now, as these import torch, which the first screen should not wait for.
            from prunescope.engine import Request, check_question
            from prunescope.skip.pipeline import ask, embedder_for

            state, monitor = session.state, job.monitor()
            media = load(example.path) if example else state.input.media
            mask = None if example else state.input.mask
            question = example.question if example else check_question(values[view.question])
            # A crop was set for the input under Inspect, and is not for an example's picture.
            settings = replace(state.own_settings, crop="") if example else state.own_settings
            asked = Request(media, question, settings.baseline(media), mask)
            passages = SessionPassages() if example else held
            show(dict.fromkeys(view.results, ""))
            engine = session.host.engine(state.settings.model, monitor)
            sample = session.host.sample(state.settings.model, media, asked.recipe, mask)
            index = passages.index(embedder_for(engine), monitor.report)
            own = ask(engine, index, asked, parts, monitor)
            held.answer = {
                view.regions: views.regions_view(own, sample.media, sample.frames),
                view.answers: views.comparison(own, None),
                view.edges: views.edges_table(own),
            }
            show(held.answer)
            dense = ask(engine, index, asked, DENSE, monitor)
            held.answer[view.answers] = views.comparison(own, dense)
            show(held.answer)

        async for updates in stream_job(session.start_other, work, view.status):
            yield updates
        yield view.showing(session.passages)  # after Stop or a failure, the last answer
