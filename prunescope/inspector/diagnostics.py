"""`bench` and `check` as reports, for an Inspector and the commands."""

from dataclasses import dataclass

from prunescope.core.defaults import BENCH_TOKENS, DEFAULT_METHOD
from prunescope.core.progress import Monitor
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Request
from prunescope.inspector.results import Report
from prunescope.records.bench import Bench
from prunescope.studies.bench import bench
from prunescope.studies.check import CheckResult, check_model
from prunescope.viewers.reports.comparison import about_bench, bench_cells
from prunescope.viewers.reports.tables import text_table

BENCH_RECIPE = Recipe(method=DEFAULT_METHOD, max_new_tokens=BENCH_TOKENS)


@dataclass(frozen=True)
class Check:
    findings: list[CheckResult]
    passed: bool


def run_bench(engine: Engine, request: Request, repeats: int, monitor: Monitor) -> Report[Bench]:
    found = bench(engine, request, repeats, monitor)
    return Report(found, f"{text_table(*bench_cells(found))}\n\n{about_bench(found)}")


def run_check(engine: Engine, monitor: Monitor) -> Report[Check]:
    findings, model = list(check_model(engine, monitor)), engine.model
    lines = [f"{'pass' if one.passed else 'FAIL'}  {one.subject}: {one.detail}" for one in findings]
    failures = sum(not finding.passed for finding in findings)
    verdict = f"FAILED {failures} of the checks, so do not rely on it" if failures else "passed"
    lines.append(f"Verdict: {model.name} in {model.hardware.dtype} on {model.device} {verdict}.")
    return Report(Check(findings, not failures), "\n".join(lines))
