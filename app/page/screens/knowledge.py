"""The Knowledge screen: SKIP's answer from passages, beside the dense pipeline's."""

from dataclasses import fields

import gradio as gr

from prunescope import assets
from prunescope.app.page.passages import SessionPassages
from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.widgets import Updates
from prunescope.records.skip import RE_CREATION, Parts
from prunescope.viewers.markup import HTML, PAGE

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
