"""The screen's HTTP handlers. What imports torch is imported inside them, after `import_work`."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response

from prunescope.app.page.evaluate import cohorts
from prunescope.app.page.evaluate.runner import SweepRunner
from prunescope.app.page.server.handlers import Form, OwnSession, OwnStore, Reply, Uploaded

router = APIRouter(prefix="/evaluate")


def _runner(request: Request) -> SweepRunner:
    runner: SweepRunner = request.state.runner
    runner.import_work()
    return runner


Runner = Annotated[SweepRunner, Depends(_runner)]


@router.post("/questions")
def show_questions(form: Form, session: OwnSession, store: OwnStore, _: Runner) -> Reply:
    from prunescope.app.page.evaluate.form import show

    return show(form, session, store)


@router.post("/upload")
def take_upload(entries: Uploaded, session: OwnSession, _: Runner) -> dict[str, str]:
    """Add uploaded files to the draft, and reply with new values for the form."""
    from prunescope.app.page.evaluate.form import SweepDraft

    session.held(SweepDraft).take(entries)
    return {"questions": ""}


@router.post("/remove-upload")
def remove_upload(session: OwnSession, _: Runner) -> None:
    from prunescope.app.page.evaluate.form import SweepDraft

    session.held(SweepDraft).clear()


@router.post("/start")
def start(form: Form, session: OwnSession, store: OwnStore, runner: Runner) -> dict[str, str]:
    from prunescope.app.page.evaluate.form import start

    return {"sweep": start(form, session, store, runner)}


@router.post("/results")
def show_results(form: Form, store: OwnStore, runner: Runner) -> Reply:
    from prunescope.app.page.evaluate.results import show

    return show(form, store, runner)


@router.post("/stop")
def stop(form: Form, store: OwnStore, runner: Runner) -> None:
    runner.stop(store, form.get("pick", ""))


@router.post("/resume")
def resume(form: Form, store: OwnStore, runner: Runner) -> None:
    runner.resume(store, form.get("pick", ""))


@router.post("/delete")
def delete(form: Form, store: OwnStore, runner: Runner) -> None:
    from prunescope.app.page.evaluate.results import read_sweep

    runner.delete(store, form.get("pick", ""))
    read_sweep.cache_clear()


@router.get("/thumbnail")
def thumbnail(sweep: str, question: str, store: OwnStore, _: Runner) -> Response:
    from prunescope.app.page.evaluate.results import thumbnail

    return Response(thumbnail(store.sweep_folder(sweep), question), media_type="image/jpeg")


@router.post("/cohort")
def show_cohort(form: Form, store: OwnStore) -> Reply:
    return cohorts.show(form, store)


@router.post("/open-question")
def open_question(form: Form, session: OwnSession, _: Runner) -> None:
    from prunescope.app.page.evaluate.form import open_question

    open_question(session, form.get("pick", ""))


@router.post("/open-broken")
def open_broken(form: Form, session: OwnSession, store: OwnStore, _: Runner) -> None:
    from prunescope.app.page.evaluate import findings, results

    sweep = results.open_sweep(store.sweep_folder(form.get("sweep", "")))[0]
    picks = (form.get(name, "") for name in ("pick", "broken_by", "beside"))
    findings.open_broken(session, sweep, *picks)


@router.post("/open-recipe")
def open_recipe(form: Form, session: OwnSession, store: OwnStore, _: Runner) -> None:
    from prunescope.app.page.evaluate import findings

    findings.open_tuned(session, store.sweep_folder(form.get("sweep", "")))


@router.post("/open-lesion")
def open_lesion(form: Form, session: OwnSession, store: OwnStore, _: Runner) -> None:
    cohort = store.open_cohort(form.get("cohort", ""))
    picks = (form.get(name, "") for name in ("pick", "cohort_a", "cohort_b"))
    cohorts.open_lesion(session, cohort, *picks)
