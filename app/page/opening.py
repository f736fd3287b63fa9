"""Opening an input or a mask, and setting the controls to suit it."""

import time
from collections.abc import Callable
from typing import Any

import gradio as gr

from prunescope import assets
from prunescope.app.page.details import Updates
from prunescope.app.page.layout import OPENING_METHODS, Layout
from prunescope.app.page.tab import Tab
from prunescope.errors import InputError
from prunescope.media import load
from prunescope.media.loading import Source
from prunescope.media.mask import load_mask
from prunescope.media.sampling import DEFAULT_TILES, take_sample

Opening = Callable[[Tab, Updates], Updates]
_EXAMPLE_QUESTIONS = {example.question for example in assets.EXAMPLES} - {assets.PLAIN_QUESTION}


class Opener:
    """Each public method takes the tab and the values of `inputs`, and updates `outputs`."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        bar, details = layout.sidebar, layout.details
        self.opened = gr.Number(0, visible="hidden")
        """Changes when there is something new to run on."""
        self.inputs: set[Any] = {bar.question, bar.upload, bar.folder, bar.mask, details.open_tab}
        self.outputs: list[Any] = [
            *(self.opened, bar.upload, bar.question, bar.mask, bar.clear_mask, *bar.sampling),
            *(side.method for side in layout.sides.values()),
            *(details.bar, details.open_tab, details.files, *details.tabs.values()),
        ]

    def welcome(self, tab: Tab, values: Updates) -> Updates:
        """Show an example, whose settings the controls start with, but do not run on it."""
        if tab.media is None:
            tab.open(take_sample(load(assets.EXAMPLES[0].path), 1, tiles=DEFAULT_TILES), None)
        return {self.opened: gr.skip()}

    def example(self, example: assets.Example, tab: Tab, values: Updates) -> Updates:
        mask = assets.FOLDER / example.mask if example.mask else None
        updates = self._open(tab, values, example.path, mask)
        return updates | {self._layout.sidebar.question: example.question}

    def upload(self, uploader: Any, tab: Tab, values: Updates) -> Updates:
        bar = self._layout.sidebar
        updates: Updates = {bar.upload: None}  # back to a drop zone, ready for the next file
        try:
            updates |= self._open(tab, values, values[uploader] or [], None)
        except InputError as error:
            tab.fail(str(error))
            return updates
        if values[bar.question] in _EXAMPLE_QUESTIONS:
            updates[bar.question] = assets.PLAIN_QUESTION
        return updates

    def mask(self, tab: Tab, values: Updates) -> Updates:
        try:
            if tab.media is None:
                raise InputError("Open a scan or picture before its mask.")
            tab.mask = load_mask(values[self._layout.sidebar.mask] or [], tab.media)
        except InputError as error:
            tab.fail(str(error))
            return {self.opened: gr.skip()}
        return self._changed(tab, values)

    def no_mask(self, tab: Tab, values: Updates) -> Updates:
        tab.mask = None
        return self._changed(tab, values)

    def _open(self, tab: Tab, values: Updates, source: Source, mask: Source | None) -> Updates:
        layout, media = self._layout, load(source)
        tab.open(
            take_sample(media, layout.sidebar.frames.value),
            load_mask(mask, media) if mask else None,
        )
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
