import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import prunescope as ps
from prunescope.core.defaults import DEFAULT_EMBEDDER
from prunescope.core.files import read_versioned
from prunescope.core.progress import CancelledError, ignore
from prunescope.methods.qvs import QvsScorer
from prunescope.questions import read_questions
from prunescope.records.journal import Journal
from prunescope.records.questions import PromptOptions
from prunescope.records.skip import Budgets
from prunescope.records.training import Calibration, FittingAnswer, FittingPlan, TrainingPlan
from prunescope.skip.controller import FittedParts
from prunescope.skip.training import fitting
from prunescope.skip.training import qvs as examples_module
from prunescope.skip.training.fitting import Corpus, DraftOutcome, draft_thresholds, fit_controller
from prunescope.skip.training.qvs import (
    TrainingExample,
    gated_divergence,
    gated_logits,
    make_example,
    phases,
    train_scorer,
)
from prunescope.skip.weights import Weights, WeightSource
from prunescope.studies.workers import ModelSpec, Workers
from tests.engine.stock import started
from tests.samples import COFFEE, STORED
from tests.studies.test_sweep import lines_of

CPU = torch.device("cpu")
OLD_EXAMPLE = "examples/0.safetensors"


@pytest.fixture(scope="module")
def unpruned(tiny, examples):
    return started(tiny, examples["image"])


def test_effects_equal_finite_differences_of_the_gate(unpruned):
    example, ids = make_example(unpruned), unpruned.answer().ids

    def log_probability(token, nudge):
        log_gate = torch.zeros(len(example.effects)).index_fill(0, token, nudge)
        every = list(range(len(log_gate)))
        logits = gated_logits(unpruned.family, example.prompt, every, log_gate, len(ids))
        return logits.log_softmax(dim=1)[range(len(ids)), ids].sum()

    assert example.reference.argmax(dim=1).tolist() == ids
    for token in example.effects.abs().topk(3).indices:
        slope = (log_probability(token, 0.01) - log_probability(token, -0.01)) / 0.02
        assert float(example.effects[token]) == pytest.approx(float(slope), rel=0.05)


def test_the_gate_teaches_which_tokens_to_keep(unpruned):
    example = make_example(unpruned)
    scores = torch.zeros(len(example.effects), requires_grad=True)
    optimiser, losses = torch.optim.Adam([scores], 0.1), []
    torch.manual_seed(0)
    for _ in range(120):
        optimiser.zero_grad()
        losses.append(gated_divergence(unpruned.family, scores, example))
        losses[-1].backward()
        optimiser.step()
    assert sum(losses[-20:]) < 0.8 * sum(losses[:20])


def test_the_scorer_is_small_and_minds_the_question():
    assert sum(weight.numel() for weight in QvsScorer(8192).parameters()) < 2e6
    scorer, tokens, places = QvsScorer(16).eval(), torch.randn(9, 16), torch.zeros(9, 5)
    first, second = (scorer(tokens, torch.randn(3, 16), places) for _ in range(2))
    assert (first - second).std() > 0


def test_a_killed_run_resumes_to_the_same_weights_and_learns(tiny, trained, tmp_path):
    files = sorted((trained / "examples").iterdir())[:3]
    schedule = phases(tiny._engine.family, 16)

    def train(name, seed=0, report=ignore):
        return train_scorer(files, schedule, seed, CPU, tmp_path / name, report)

    def kill(progress):
        if progress.done == 50:
            raise CancelledError

    with pytest.raises(CancelledError):
        train("broken", report=kill)
    steps = []
    resumed, whole = train("broken", report=steps.append), train("whole")
    assert len(steps) == 80 - 40
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert not train("other", seed=1).token.weight.equal(whole.token.weight)
    example = TrainingExample.load(files[0], CPU)
    scores = whole(example.prompt.tokens, example.question, example.places)
    assert torch.corrcoef(torch.stack([scores, example.effects.abs()]))[0, 1] > 0.3


def test_the_command_resumes_and_keeps_splits_apart(
    prunescope, labelled, trained, tmp_path, monkeypatch
):
    folder = shutil.copytree(trained, tmp_path / "again")
    (folder / "knowledge.safetensors").unlink()
    monkeypatch.setattr(examples_module, "make_example", None)
    flags = ["--tiles=1", "--short-tokens=1", "--limit=12", "--passages", ps.assets.PASSAGES]
    assert prunescope("skip", "train", labelled, *flags, "--steps=8", "--out", folder)[0] == 0
    for name in ("knowledge.safetensors", "development/results.jsonl"):
        assert (folder / name).read_bytes() == (trained / name).read_bytes()
    status, _, message = prunescope("skip", "train", labelled, *flags, "--out", folder)
    assert status == 2
    assert "other settings (steps)" in message

    training = read_versioned(folder / "training.json", TrainingPlan, "plan", 2).questions
    held = read_versioned(folder / "development/fitting.json", FittingPlan, "plan", 2).questions
    assert len(training) == 8
    assert len(held) == 4
    assert {q.fingerprint for q in training}.isdisjoint(q.fingerprint for q in held)


def test_a_folder_with_examples_in_the_first_format_resumes(
    prunescope, labelled, trained, tmp_path
):
    folder = shutil.copytree(trained, tmp_path / "old")
    for number, file in enumerate(sorted((folder / "examples").iterdir())):
        file.unlink()
        shutil.copy(STORED / "weights-1" / OLD_EXAMPLE, file.with_name(f"{number}.safetensors"))
    (folder / "qvs.safetensors").unlink()
    flags = ["--tiles=1", "--short-tokens=1", "--limit=12", "--passages", ps.assets.PASSAGES]
    assert prunescope("skip", "train", labelled, *flags, "--steps=8", "--out", folder)[0] == 0
    resumed, whole = (load_file(one / "qvs.safetensors") for one in (folder, trained))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


def test_weights_are_tied_to_their_model(prunescope, tiny_model, trained, tmp_path):
    run = ["run", COFFEE, "-q", "?", "--method=qvs", "--max-new-tokens=1"]
    status, _, message = prunescope(*run)
    assert status == 2
    assert f"prunescope skip train QUESTIONS --model {tiny_model} --out DIR" in message
    assert "Encoding" not in message
    assert "trained for another model" in prunescope(*run, "--weights", STORED / "weights-1")[2]
    assert "no qvs.safetensors" in prunescope(*run, "--weights", tmp_path)[2]
    (tmp_path / "qvs.safetensors").write_text("junk")
    assert "Cannot read" in prunescope(*run, "--weights", tmp_path)[2]
    found = ps.Inspector(tiny_model, weights=trained).run(COFFEE, "?", method="qvs", budget=9)
    assert found.recipe.weights == Weights.open(trained).digest
    assert found.selection.order == torch.tensor(found.selection.scores).topk(9).indices.tolist()


def test_stored_weights_and_training_files_open():
    folder = STORED / "weights-1"
    weights = Weights.open(folder)
    fitted = FittedParts.beside(weights)
    assert fitted.budgets(torch.zeros(fitted.calibration.features)).by_controller
    assert FittedParts.beside(replace(weights, digest="retrained")) is None
    example = load_file(folder / OLD_EXAMPLE)
    tokens = example["hidden"][example["visual"]]
    assert weights.scorer(tokens, example["question"], example["places"]).shape == (64,)
    assert read_versioned(folder / "training.json", TrainingPlan, "plan", 2).steps == 1
    plan = read_versioned(folder / "development" / "fitting.json", FittingPlan, "plan", 2)
    trials = Journal(folder / "development" / "results.jsonl", FittingAnswer, id).entries.values()
    assert (plan.questions[0].id, "dense") in {(one.question, one.setting) for one in trials}


def test_the_controller_spends_only_where_a_question_needs_it():
    features = torch.randn(200, 12, generator=torch.Generator().manual_seed(0))
    easy = features[:, 2] > 0
    controller = fit_controller(features, torch.stack([easy, easy | ~easy], dim=1), 0)
    choices = {"choices": [(0.1, 2), (0.4, 4)], "edge_threshold": 0, "draft_threshold": None}
    fitted = FittedParts(
        Calibration(qvs="", embedder="", features=12, questions=200, **choices), controller
    )
    counts = [fitted.budgets(torch.eye(12)[2] * sign).passages for sign in (2.5, -2.5)]
    assert counts == [2, 4]


def test_drafts_are_taken_where_they_lose_nothing():
    harmless = [DraftOutcome(0.3, confidence, 0) for confidence in (0.6, 0.7, 0.8, 0.9)]
    unsure = [DraftOutcome(0.3, 0.4, -1)] * 2
    sure_but_wrong = [DraftOutcome(0.7, 0.95, -1)] * 4
    match, confidence = draft_thresholds([*harmless, *unsure, *sure_but_wrong])
    assert 0.3 < match <= 0.7
    assert confidence == 0.6
    assert draft_thresholds([*harmless[:2], *unsure, *sure_but_wrong]) is None
    hidden = [draft._replace(match=0.3) for draft in sure_but_wrong]
    assert draft_thresholds([*harmless, *hidden, *sure_but_wrong]) is None


def test_questions_without_labels_are_fitted_to_the_dense_answer(
    tiny_model, trained, tmp_path, monkeypatch
):
    (file := tmp_path / "questions.csv").write_text(
        f"image,question,answer\n{COFFEE},Which cup?,\n{COFFEE},Which bar?,Pikolo\n"
    )
    questions = read_questions(file)
    options = PromptOptions(tiles=1, frames=1, short_tokens=2, long_tokens=2)
    corpus = Corpus(ps.assets.PASSAGES, DEFAULT_EMBEDDER, "")
    workers = Workers(ModelSpec(tiny_model, scorers=WeightSource.at(trained)))
    plan = FittingPlan(qvs="", embedder=DEFAULT_EMBEDDER, passages="", questions=questions)
    marks = []
    monkeypatch.setattr(fitting, "fit_controller", lambda _, outcomes, __: marks.append(outcomes))
    fitted = fitting.fit_parts(tmp_path, plan, corpus, options, workers, 0).calibration
    said = {
        (r["question"], r["setting"]): r["answer"] for r in lines_of(tmp_path / "results.jsonl")
    }
    unlabelled, labelled = (question.id for question in questions)
    assert (labelled, "dense") not in said
    variants = [
        fitting.Variant(budgets=Budgets(*choice), edge_threshold=fitted.edge_threshold)
        for choice in fitted.choices
    ]
    agrees = [said[unlabelled, one.name] == said[unlabelled, "dense"] for one in variants]
    assert marks[0].tolist() == [agrees, [0] * len(variants)]
