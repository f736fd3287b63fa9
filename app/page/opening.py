"""Opening an input or a mask, and setting the controls to suit it."""

import time
from collections.abc import Callable
from typing import Any

import gradio as gr

from prunescope import assets
from prunescope.app.page.details import Updates
from prunescope.app.page.files import Upload
from prunescope.app.page.layout import OPENING_METHODS, Layout
from prunescope.app.page.tab import Tab
from prunescope.errors import InputError
from prunescope.media import Media, load
from prunescope.media.mask import Mask, load_mask
from prunescope.media.sampling import take_sample

Opening = Callable[[Tab, Updates], Updates]
_EXAMPLE_QUESTIONS = {example.question for example in assets.EXAMPLES} - {assets.PLAIN_QUESTION}


class Opener:
    """Each public method takes the tab and the values of `inputs` and of its own control.

    It returns updates for `outputs`, or raises InputError and leaves the tab as it was.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        bar, details = layout.sidebar, layout.details
        self.opened = gr.Number(0, visible="hidden")
        """Changes when there is something new to run on."""
        self.inputs: set[Any] = {bar.question, details.open_tab}
        self.outputs: list[Any] = [
            *(self.opened, bar.upload, bar.question, bar.mask, bar.clear_mask),
            *(bar.series, *bar.sampling),
            *(side.method for side in layout.sides.values()),
            *(details.bar, details.open_tab, details.files, *details.tabs.values()),
        ]

    def welcome(self, tab: Tab, values: Updates) -> Updates:
        """Show an example, whose settings the controls start with, but do not run on it."""
        if tab.media is None:
            tab.open(take_sample(load(assets.EXAMPLES[0].path), 1), None)
        return {}

    def example(self, example: assets.Example, tab: Tab, values: Updates) -> Updates:
        media = load(example.path)
        mask = load_mask(assets.FOLDER / example.mask, media) if example.mask else None
        updates = self._open(tab, values, media, mask)
        tab.hold("input", None)
        return updates | {self._layout.sidebar.question: example.question}

    def upload(self, uploader: Any, tab: Tab, values: Updates) -> Updates:
        tab.hold("latest upload", upload := Upload(values[uploader]))
        updates = self._open(tab, values, load(upload.checked()))
        tab.hold("input", upload)
        if values[question := self._layout.sidebar.question] in _EXAMPLE_QUESTIONS:
            updates[question] = assets.PLAIN_QUESTION
        return updates

    def series(self, tab: Tab, values: Updates) -> Updates:
        """The methods stay as they are, unless the series is another kind of input."""
        shown, wanted = tab.media, values[self._layout.sidebar.series]
        if shown is None or wanted == shown.series:
            return {}
        media = load(shown.paths, series=wanted)
        updates = self._open(tab, values, media)
        if media.kind == shown.kind:
            updates |= {side.method: gr.skip() for side in self._layout.sides.values()}
        return updates

    def mask(self, tab: Tab, values: Updates) -> Updates:
        tab.hold("latest upload", upload := Upload(values[self._layout.sidebar.mask]))
        if tab.media is None:
            raise InputError("Open a scan or picture before its mask.")
        tab.mask = load_mask(upload.checked(), tab.media)
        tab.hold("mask", upload)
        return self._changed(tab, values)

    def no_mask(self, tab: Tab, values: Updates) -> Updates:
        tab.mask = None
        tab.hold("mask", None)
        return self._changed(tab, values)

    def _open(self, tab: Tab, values: Updates, media: Media, mask: Mask | None = None) -> Updates:
        layout = self._layout
        tab.open(take_sample(media, layout.sidebar.frames.value), mask)
        tab.hold("mask", None)
        methods = {
            side.method: OPENING_METHODS[media.kind][side.name] for side in layout.sides.values()
        }
        return layout.sidebar.suited_to(media) | methods | self._changed(tab, values)

    def _changed(self, tab: Tab, values: Updates) -> Updates:
        bar, details = self._layout.sidebar, self._layout.details
        kind, masked = tab.media and tab.media.kind, tab.mask is not None
        return {
            self.opened: time.time(),
            bar.mask: gr.update(interactive=kind != "video"),
            bar.clear_mask: gr.update(visible=masked),
            details.files: gr.update(value=None, visible=False),
            **details.offered(
                scan=kind == "volume", labels=masked, open_tab=values[details.open_tab]
            ),
        }
