import json
import random
import shutil
import tempfile
from dataclasses import replace
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import TypeAdapter

import prunescope as ps
from prunescope.core.progress import CancelledError
from prunescope.inspector.tuning import TuneOptions, run_tuning
from prunescope.questions import read_questions
from prunescope.questions.prompts import prompt_options
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.run import Hardware, Timings
from prunescope.records.study import BASELINE, Arm, Latency, Plan, Result
from prunescope.records.tuning import Tuning
from prunescope.studies.splits import flat
from prunescope.studies.study import AnswerStudy
from prunescope.studies.tuning.scoring import parts_of
from prunescope.studies.tuning.space import FULL, Probe, RecipeSpace, explore
from prunescope.studies.tuning.tuner import Tuner
from prunescope.studies.workers import ModelSpec, Workers
from prunescope.viewers.reports import tuning as report
from tests.records.test_formats import with_todays_recipes
from tests.samples import CHEST, STORED

FAST, ONE_TILE = ps.Recipe(method="focus", budget=0.3), ps.Recipe(method="none", tiles=1)
UNPRUNED, HARDWARE = BASELINE.recipe, Hardware("cpu", "a fake", "float32", 1)
SMALL = RecipeSpace(
    sizes=[FULL, (1, None)],
    methods={"none": [FULL, (1, None)], "dive": [FULL]},
    reductions=[None],
    precisions=[None],
    references={FAST: "Fast preset", ONE_TILE: "one tile"},
    favoured=["dive"],
)


def dive(budget):
    return ps.Recipe(method="dive", budget=budget)


def steps(recipe):
    """Its share of the time, and of the answers that it gets wrong. DIVE at 30% is the best."""
    if recipe.method == "dive":
        return 0.2 + recipe.budget / 2, 0.3 * (recipe.budget < 0.3)
    return {UNPRUNED: (1, 0), FAST: (0.5, 0.3), ONE_TILE: (0.2, 0.5)}[recipe]


class World:
    """Stands in for the workers and their model, with a known time and loss for each recipe."""

    def __init__(self, truth=steps, inputs=200, *, labelled=True, right=1):
        self.truth, self.right, self.order = truth, right, []
        self.folder = tempfile.TemporaryDirectory()
        self.questions = [
            Question(f"{n}", n, f"{n // 2}", f"{n}?", ("yes",) * labelled, fingerprint=f"{n // 2}")
            for n in range(2 * inputs)
        ]

    def report(self, _):
        pass

    def describe(self):
        return SimpleNamespace(hardware=HARDWARE)

    def run(self, job, tasks, alone=False):
        if job is explore:
            yield SMALL
            return
        for question, arms in chain(*tasks):
            for arm in arms:
                yield question.id, arm, (self.timed if alone else self.answered)(question, arm)

    def answered(self, question, arm):
        self.order.append((question, arm.recipe))
        wrong = self.truth(arm.recipe)[1]
        if (share := wrong(question) if callable(wrong) else wrong) is None:
            return "<b>It broke."
        same = random.Random(question.id + arm.name).random() >= share
        sizes = dict.fromkeys(["first_token_kl", "total", "kept", "layer_average", "gflop"], 1)
        score = self.right * same if question.answers else None
        return Result(answer="", score=score, agrees=same, kl=1 - same, redundancy=None, **sizes)

    def timed(self, question, arm):
        """Keeping fewer tokens makes the answer longer."""
        decode = 1000 * (arm.recipe.method == "dive" and arm.recipe.budget < 0.5)
        timings = Timings(0, 1000 * self.truth(arm.recipe)[0], 0, 0, decode)
        return Latency(timings_ms=timings, hardware=HARDWARE)

    def tune(self, limit=8, trials=8, attempts=(), minimised="first_token"):
        plan = Plan(
            model="fake",
            dtype=None,
            hardware=HARDWARE,
            prompt_options=PromptOptions(4, window="lung", crop=None),
            questions=self.questions,
        )
        study = AnswerStudy(Path(self.folder.name), plan, self)
        *_, last = Tuner(study, limit, minimised, trials, 2, []).states(attempts)
        return last


@pytest.mark.parametrize("labelled", [True, False])
def test_it_finds_the_known_best_and_searches_only_its_own_part(labelled):
    tuning = (world := World(labelled=labelled)).tune()
    assert tuning.verdict == "held"
    assert tuning.measure == ("accuracy" if labelled else "agreement")
    assert tuning.recipe == dive(0.3).override(window="lung")
    assert [(one.recipe, one.outcome) for one in tuning.finalists] == [
        *((UNPRUNED, None), (dive(0.3), "held"), (FAST, None), (ONE_TILE, None))
    ]
    assert tuning.finalists[1].speed_up == pytest.approx(1 / 0.35)
    trials = {trial.recipe: trial for trial in tuning.trials}
    assert trials[ONE_TILE].status == "lossy"
    assert trials[ONE_TILE].loss.inputs == 10
    assert trials[dive(0.7)].status == "slow"
    assert trials[dive(0.7)].loss is None
    held_out = {question.fingerprint for question in flat(parts_of(world.questions, 0)[1])}
    seen = [question.fingerprint in held_out for question, _ in world.order]
    assert seen == sorted(seen)
    assert sum(seen) == 4 * tuning.confirmation.questions == 4 * 240


def test_a_choice_that_breaks_is_not_followed_by_a_bolder_one():
    held_out = {question.id for question in flat(parts_of(World().questions, 0)[1])}
    bolder = {dive(0.3): lambda q: 0.3 * (q.id in held_out)}
    bolder[dive(0.2)] = lambda q: 0.04 * (q.id not in held_out)
    world = World(lambda recipe: (steps(recipe)[0], bolder.get(recipe, steps(recipe)[1])))
    tuning = world.tune()
    assert [trial.recipe for trial in tuning.front] == [dive(0.2), dive(0.3)]
    assert tuning.verdict == "broke"
    assert tuning.recipe.method == "none"
    assert not any(q.id in held_out for q, recipe in world.order if recipe == dive(0.2))
    assert "did not hold" in report.as_text(tuning)
    assert "So the recipe is the unpruned model." in report.as_text(tuning)


def test_too_few_inputs_confirm_nothing_and_say_how_many_would():
    tuning = World(inputs=30).tune()
    assert tuning.verdict == "too few"
    assert tuning.chosen == UNPRUNED
    assert f"about {tuning.needed_inputs} inputs" in report.as_text(tuning)
    assert World(inputs=tuning.needed_inputs).tune().verdict == "held"


def test_a_recipe_that_was_fast_only_by_luck_is_not_chosen():
    world = World()
    timed, held_out = world.timed, flat(parts_of(world.questions, 0)[1])
    world.timed = lambda question, arm: timed(question, BASELINE if question in held_out else arm)
    assert world.tune().verdict == "no faster"


def test_from_end_to_end_another_recipe_can_be_the_fastest():
    tuning = World().tune(minimised="end_to_end")
    assert tuning.chosen == dive(0.5)
    assert tuning.finalists[1].speed_up == pytest.approx(1 / 0.45)
    assert "from end to end" in report.as_text(tuning)


def test_more_trials_go_on_and_another_choice_counts_as_another_attempt():
    world = World(lambda recipe: (steps(recipe)[0], 0.5 * (recipe in (FAST, ONE_TILE))))
    first = world.tune(trials=3)
    assert world.tune(trials=3, attempts=first.attempts) == first
    more = world.tune(attempts=first.attempts)
    assert {trial.recipe for trial in more.trials[:3]} == {trial.recipe for trial in first.trials}
    assert first.chosen == dive(0.3)
    assert more.chosen == dive(0.1)
    assert more.attempt == 2
    assert more.finalists[1].loss.interval[1] > 1.2 * first.finalists[1].loss.interval[1]
    assert "attempt 2" in report.as_text(more)


def test_failures_and_a_model_that_is_never_right_prove_nothing():
    faults = {dive(0.3): None, UNPRUNED: lambda q: None if q.id == "7" else 0}
    world = World(lambda recipe: (steps(recipe)[0], faults.get(recipe, steps(recipe)[1])), right=0)
    tuning = world.tune()
    assert tuning.measure == "agreement"
    assert tuning.chosen == dive(0.5)
    assert tuning.search.questions + tuning.confirmation.questions == 399
    assert [trial.recipe for trial in tuning.trials if trial.status == "failed"] == [dive(0.3)]
    assert "line 7: &lt;b&gt;It broke." in report.as_fragment(tuning)
    assert "<b>" not in report.as_fragment(tuning)


def test_the_space_is_what_the_model_and_the_inputs_can_take(tiny, labelled):
    def space(question):
        [found] = explore(tiny._engine, Probe(prompt_options(4), [question], []))
        return found

    pictures = space(picture := read_questions(labelled)[0])
    assert pictures.sizes == [FULL, (1, None)]
    assert pictures.methods["focus"] == [FULL]
    assert not {"fastvid", "blobs", "manual"} & pictures.methods.keys()
    assert list(pictures.references.values()) == ["Fast preset", "one tile"]
    assert pictures.precisions[-1] == tiny._engine.model.fast_precision
    assert not any("skip" in str(spec) for spec in pictures.reductions)  # another model's routes
    scan = ps.load(CHEST)
    scans = space(replace(picture, media=str(CHEST), kind="volume", fingerprint=scan.fingerprint))
    assert [recipe.frames for recipe in scans.required()] == [None, 2, 3, 1]
    assert "blobs" in scans.methods
    assert "focus" not in scans.methods


def test_a_stopped_tuning_resumes_and_its_recipe_repeats_the_confirmed_run(
    prunescope, tiny, tiny_model, labelled, tmp_path
):
    def stop(progress):
        if progress.task == "Tuning":
            raise CancelledError

    workers = Workers(ModelSpec(tiny_model), stop, tiny._engine)
    questions = read_questions(labelled, 10)
    given = TuneOptions(max_loss=95, trials=2, timed=1, short_tokens=1, limit=10)
    with pytest.raises(CancelledError):
        run_tuning(workers, labelled, tmp_path, given, print)
    assert "Not finished: 1 of 2" in report.as_fragment(Tuning.open(tmp_path))
    assert not (tmp_path / "recipe.json").exists()
    before = {name: (tmp_path / name).read_text() for name in ("results.jsonl", "timings.jsonl")}

    flags = "--max-loss=95", "--trials=2", "--timed=1", "--short-tokens=1", "--limit=10"
    status, out, _ = prunescope("tune", labelled, *flags, "--methods=dive", "--out", tmp_path)
    assert status == 0
    assert "(Fast preset)" in out
    assert "all tokens on 1 tile (one tile)" in out
    assert all((tmp_path / name).read_text().startswith(text) for name, text in before.items())
    tuning, recipe = Tuning.open(tmp_path), ps.Recipe.load(tmp_path / "recipe.json")
    assert recipe == tuning.recipe == tuning.chosen
    assert "Pareto front of the search" in (tmp_path / "report.html").read_text()
    by_id = {question.id: question for question in questions}
    results = map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    *_, stored = (one for one in results if one["setting"] == Arm(tuning.chosen).name)
    asked = by_id[stored["question"]].media, stored["question_text"]
    run = tiny.run(*asked, recipe=tmp_path / "recipe.json", max_new_tokens=1)
    assert run.answer == stored["answer"]
    assert run.tokens.kept == stored["kept"]


def test_python_tunes_and_says_when_there_is_too_little_to_tell(tiny, labelled, capsys):
    found = tiny.tune(labelled, 1, trials=1, timed=1, tiles=1, short_tokens=1, limit=4)
    assert found.held is False
    assert found.recipe == ps.Recipe(method="none", tiles=1)
    assert "the recipe is the unpruned model" in repr(found)
    assert "2 inputs are too few" in capsys.readouterr().err
    with pytest.raises(ps.InputError, match="Did you mean 'trials'"):
        tiny.tune(labelled, 1, trails=1)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--max-loss=0", "above 0"),
        ("--max-loss=nan", "above 0"),
        ("--trials=0", "at least 1"),
        ("--minimise=end", "Unknown time to minimise"),
        ("--methods=dvie", "Did you mean 'dive'"),
        ("--methods=fastvid", "fastvid"),
        ("--limit=1", "at least 2 inputs"),
    ],
)
def test_a_slip_is_refused_before_the_model_loads(prunescope, labelled, tmp_path, flag, cause):
    flags = "--max-loss=5", "--model=/nowhere", "--out", tmp_path / "out", flag
    status, _, error = prunescope("tune", labelled, *flags)
    assert status == 2
    assert cause in error.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_the_stored_format_opens_whole(tmp_path):
    tuning = Tuning.open(shutil.copy(STORED / "tuning-1.json", tmp_path / "tuning.json").parent)
    stored = json.loads((STORED / "tuning-1.json").read_text())
    assert TypeAdapter(Tuning).dump_python(tuning, mode="json") == with_todays_recipes(stored)
    assert tuning.recipe == dive(0.3).override(window="lung")
    plotted = report.pareto_plot(tuning).data[-1]
    assert np.allclose(plotted.x, [1 / 0.35, 2, 5])
