"""The benchmark of side A."""

from dataclasses import replace

from prunescope.app.page.tasks.task import Task
from prunescope.core.defaults import BENCH_TOKENS
from prunescope.core.errors import InputError
from prunescope.studies.bench import bench
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports import bench as report

_REPEATS = 3


def benchmark(task: Task) -> None:
    scene, request = task.shown.scene, task.request(task.shown.query("a"))
    if scene.input.is_chat:
        raise InputError("The benchmark takes one input and one question, with no earlier turn.")
    timed = replace(request, recipe=request.recipe.override(max_new_tokens=BENCH_TOKENS), mask=None)
    found = bench(task.engine, timed, _REPEATS, task.job.monitor("Benchmark"))
    html = HTML.table(*report.cells(found)) + HTML.hints([report.about(found)])
    task.update(lambda state: replace(state, benchmark=(scene, html)))
