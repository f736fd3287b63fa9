"""The weights that ship, on the real test model."""

import pytest

import prunescope as ps
from prunescope import assets
from prunescope.core.defaults import DEFAULT_EMBEDDER, DEFAULT_MODEL
from prunescope.engine import Request
from prunescope.records.skip import Parts
from prunescope.skip.controller import FittedParts
from prunescope.skip.index import PassageIndex
from prunescope.skip.passages import Passage, read_passages
from prunescope.skip.pipeline import ask
from prunescope.skip.weights import Weights
from tests.conftest import REAL_MODEL

DEFINITIONS = [
    "cat: a small feline mammal with soft fur. Also called: true cat. A kind of: feline.",
    "alley cat: a cat with no home. A kind of: domestic cat.",
    "big cat: a large cat that can roar. Also called: cat. A kind of: feline.",
    "tomcat: a male cat. Also called: tom. A kind of: domestic cat.",
]


def about_the_cat(question):
    recipe = ps.Recipe(tiles=1, max_new_tokens=12)
    return Request(ps.load(assets.FOLDER / "cat.png"), question, recipe)


def test_every_part_ships_and_acts_for_the_default_model_and_the_test_model():
    bundled = [Weights.open(folder) for folder in assets.weight_folders()]
    assert {weights.about.model for weights in bundled} == {DEFAULT_MODEL, REAL_MODEL}
    for fitted in (FittedParts.beside(weights).calibration for weights in bundled):
        assert fitted.embedder == DEFAULT_EMBEDDER
        assert fitted.edge_threshold > 0
        assert None not in (fitted.draft_threshold, fitted.match_threshold)


@pytest.mark.real_weights
@pytest.mark.parametrize("name", ["Zanzibar", "Marmalade"])
def test_a_fact_among_passages_that_distract_reaches_the_answer(real, name):
    request = about_the_cat("What is this cat's name?")
    others = [p for p in read_passages([assets.PASSAGES]) if p.id != "cat-name"]
    others += [Passage(f"definition {at}", text) for at, text in enumerate(DEFINITIONS)]
    fact = Passage("fact", f"The name of the cat in the photograph is {name}.")
    index = PassageIndex([*others, fact], DEFAULT_EMBEDDER)
    found = ask(real._engine, index, request, Parts())
    assert name in found.answer
    assert [passage.id for passage in found.passages] == ["fact"]
    assert found.left_out
    assert found.budgets.by_controller
    assert found.notes == []
    assert name not in ask(real._engine, index, request, Parts(retrieval=False)).answer


@pytest.mark.real_weights
def test_a_question_that_needs_no_passage_takes_the_fast_path(real):
    index = PassageIndex(read_passages([assets.PASSAGES]), DEFAULT_EMBEDDER)
    found = ask(real._engine, index, about_the_cat("Is this a cat? Answer with one word."), Parts())
    assert found.answer == "Yes."
    assert found.fast_path is True
    assert found.passages == []
