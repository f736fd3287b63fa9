"""Gradio components for scripts and for the viewers' HTML, and a job's updates to them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import gradio as gr

from prunescope.app.page.jobs import Job, Status
from prunescope.viewers.markup import PAGE

Updates = dict[Any, Any]
"""New values or properties, by component."""

QUIET: dict[str, Any] = {
    "show_progress": "hidden",
    "api_visibility": "private",
    "trigger_mode": "always_last",
    "concurrency_limit": None,
}
MENU: dict[str, Any] = {"filterable": False, "interactive": True}
"""For a dropdown that is picked from, and not typed in."""
_ON_CLICK = """element.addEventListener('click', ({target}) => {
    const value = target.closest('[data-pick]')?.dataset.pick;
    if (value !== undefined) trigger('pick', {value});
});"""
Show = Callable[[Updates], None]
POLL_SECONDS = 0.08


async def stream_job(
    start: Callable[[Job, Callable[[], None]], None],
    work: Callable[[Job, Show], None],
    status_component: Any,
) -> AsyncIterator[Updates]:
    """``work`` is given a function that shows results. Closing the stream cancels it.

    A result for ``status_component`` takes the place of the status.
    """
    status, results, sent = Status(busy=True), Updates(), Updates()

    def on_status(_: Job, latest: Status) -> None:
        nonlocal status
        status = latest

    job = Job(on_status)
    start(job, lambda: work(job, results.update))
    try:
        while True:
            now = status  # read first, so that a finished job's results are all there
            live = {status_component: PAGE.status(now)} | results
            if changed := {key: value for key, value in live.items() if sent.get(key) != value}:
                yield changed
            if not now.busy:
                return
            sent = live
            await asyncio.sleep(POLL_SECONDS)
    finally:
        job.cancel()


def script(module: str) -> str:
    """JavaScript that imports one of scripts/."""
    return f"import(new URL('prunescope/scripts/app/page/scripts/{module}.js', document.baseURI))"


def scripted(html: str, module: str) -> gr.HTML:
    """``module`` takes charge of the HTML. Its value never changes, so Gradio never redraws it."""
    return gr.HTML(
        html,
        html_template=PAGE.holder(f"ps ps-{module}"),
        js_on_load=f"{script(module)}.then(({{mount}}) => mount(element.querySelector('.ps')));",
        apply_default_css=False,
        elem_id=f"holder-{module}",
    )


def report(value: str = "", on_load: str | None = None, **options: Any) -> gr.HTML:
    """Shows HTML as it is given, so it must come from a template."""
    holder = PAGE.holder("ps")
    return gr.HTML(
        value, html_template=holder, js_on_load=on_load, apply_default_css=False, **options
    )


def clickable(value: str = "", **options: Any) -> gr.HTML:
    """As `report`. A click on an element with ``data-pick`` fires `pick` with that ``value``."""
    return report(value, _ON_CLICK, **options)


def offer(choices: list[str] | dict[str, str], chosen: str | None) -> Any:
    """New choices for a dropdown, or their labels. It keeps a value that is still among them."""
    labelled = [(choices[v], v) for v in choices] if isinstance(choices, dict) else choices
    if chosen in choices:  # sent back, it would undo a pick that was made meanwhile
        return gr.update(choices=labelled)
    return gr.update(choices=labelled, value=next(iter(choices), None))
