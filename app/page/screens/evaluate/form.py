"""The controls of a new sweep or tuning, and the settings that they stand for."""

from typing import Any

import gradio as gr

from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.widgets import MENU, Updates
from prunescope.core.defaults import SWEEP_BUDGETS, SWEEP_METHODS
from prunescope.core.errors import InputError
from prunescope.records.page_sweep import PageSweep
from prunescope.viewers.markup import HTML

_COMMANDS = [("Sweep methods and budgets", "eval"), ("Tune: find the fastest recipe", "tune")]
_UPLOADS = (
    "Upload a table that holds its pictures, a question file with its inputs, or a zip or tar."
)
_SIZES = {"eval": ("default; or 1,2", "default; or 4,12"), "tune": ("default", "default")}


class Form:
    def __init__(self) -> None:
        with (
            gr.Accordion("New sweep or tuning", elem_id="new-sweep") as self.fold,
            gr.Row(elem_id="new-sweep-halves"),
        ):
            with gr.Column(min_width=360):
                self._add_questions()
            with gr.Column(min_width=360):
                self._add_options()
                with gr.Row(elem_classes="action"):
                    self.start = gr.Button(
                        "Start", variant="primary", size="md", scale=0, elem_id="start-sweep"
                    )
                    self.work = widgets.report(elem_id="work", elem_classes="status")
        self.controls: list[Any] = [
            *(self.questions, self.command, self.methods, self.budgets, self.max_loss),
            *(self.trials, self.tried, self.limit, self.tiles, self.frames, self.metric),
            *(self.where, self.column),
        ]

    def _add_questions(self) -> None:
        with gr.Row(elem_classes="action"):
            self.questions = gr.Dropdown(
                [], label="Questions", container=False, elem_id="questions", **MENU
            )
            self.upload = gr.UploadButton(
                "Upload questions…",
                file_count="multiple",
                size="md",
                scale=0,
                min_width=170,
                elem_id="upload-questions",
            )
        widgets.report(HTML.hints([_UPLOADS]))
        self.preview = widgets.clickable(
            HTML.hints(["Reading…"]), elem_id="question-preview", elem_classes="status"
        )

    def _add_options(self) -> None:
        self.command = gr.Radio(
            _COMMANDS, value="eval", label="Task", container=False, elem_id="sweep-or-tune"
        )
        with gr.Row() as self._for_sweep:
            first = SWEEP_METHODS.split(",")
            self.methods = _methods("Methods", first, "sweep-methods")
            self.budgets = _text("Budgets, in % or tokens", "budgets", SWEEP_BUDGETS)
        with gr.Row(visible=False) as self._for_tuning:
            self.tried = _methods("Methods (if empty, all that suit)", [], "tuned-methods")
            self.max_loss = _text("Allowed loss, in points", "max-loss", "5")
        with gr.Row():
            self.limit = _text("Limit of questions", "limit", hint="all")
            self.tiles = _text("Tiles of a picture", "swept-tiles", hint=_SIZES["eval"][0])
            self.frames = _text("Frames or slices", "swept-frames", hint=_SIZES["eval"][1])
            self.trials = _text("Trials", "trials", hint="default", visible=False)
        with gr.Accordion("Rows, columns and metric", open=False, elem_id="reading"), gr.Row():
            self.where = _text("Only rows (--where)", "where", hint="split=test*", lines=2)
            self.column = _text("Columns (--column)", "column", hint="question=query", lines=2)
            self.metric = gr.Dropdown(
                [("by the file's layout", "")], value="", label="Metric", elem_id="metric", **MENU
            )

    def for_command(self, command: str) -> Updates:
        """Shows the controls that apply to it."""
        sweeps, (tiles, frames) = command == "eval", _SIZES[command]
        return {
            self._for_sweep: gr.update(visible=sweeps),
            self._for_tuning: gr.update(visible=not sweeps),
            self.trials: gr.update(visible=not sweeps),
            self.tiles: gr.update(placeholder=tiles),
            self.frames: gr.update(placeholder=frames),
        }

    def settings(self, values: Updates, model: str) -> PageSweep:
        origin, _, questions = (values[self.questions] or "").partition(":")
        if not questions:
            raise InputError("Choose a question file.")
        own: dict[str, Any] = {"command": values[self.command], "origin": origin}
        if values[self.command] == "eval":
            own["methods"] = ",".join(values[self.methods] or [])
            own["budgets"] = values[self.budgets].strip()
        else:
            own["methods"] = ",".join(values[self.tried] or [])
            own["max_loss"] = _number("The allowed loss", values[self.max_loss], float) or 0
            own["trials"] = _number("The count of trials", values[self.trials], int)
        return PageSweep(
            questions=questions,
            model=model,
            limit=_number("The count of questions", values[self.limit], int),
            tiles=values[self.tiles].strip(),
            frames=values[self.frames].strip(),
            where=_lines(values[self.where]),
            column=_lines(values[self.column]),
            metric=values[self.metric] or "",
            **own,
        )


def _methods(label: str, chosen: list[str], id: str) -> gr.Dropdown:
    return gr.Dropdown(
        chosen, value=chosen, multiselect=True, label=label, scale=2, interactive=True, elem_id=id
    )


def _text(label: str, id: str, value: str = "", hint: str = "", **options: Any) -> gr.Textbox:
    """Also for numbers, as an empty gr.Number shows 0."""
    options.setdefault("max_lines", 6 if "lines" in options else 1)
    return gr.Textbox(
        value, label=label, placeholder=hint, min_width=110, interactive=True, elem_id=id, **options
    )


def _number(what: str, text: str, kind: type[int] | type[float]) -> Any:
    try:
        return kind(text) if text.strip() else None
    except ValueError as error:
        noun = "a whole number" if kind is int else "a number"
        raise InputError(f"{what} must be {noun}, not {text!r:.60}.") from error


def _lines(text: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in text.splitlines() if line.strip())
