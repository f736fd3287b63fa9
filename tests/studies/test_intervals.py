"""An interval that says 95% holds the truth in at least 95% of seeded simulations."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from prunescope.records.questions import Question
from prunescope.studies.splits import POINTS, mean_over_cells
from prunescope.studies.statistics import DIFFERENCE, POSITIVE, SHARE, Mean, Ratio
from prunescope.studies.tuning.scoring import Losses, confidence_of, fewest_inputs

DRAWS = 200


@pytest.fixture
def random():
    return np.random.default_rng(0)


def coverage(truth, interval):
    return np.mean([low <= truth <= high for low, high in (interval() for _ in range(DRAWS))])


@pytest.mark.parametrize(("changed", "inputs"), [(0, 2), (0, 50), (4, 50), (5, 5)])
def test_with_marks_of_0_or_1_it_is_the_exact_binomial_interval(changed, inputs):
    found = Mean([n < changed for n in range(inputs)], range(inputs), SHARE).interval()
    assert found == pytest.approx(tuple(binomtest(changed, inputs).proportion_ci()), rel=0.04)


def test_a_sweep_in_which_few_answers_change(random):
    def losses():
        return random.choice([-1, 0, 1], 100, p=[0.005, 0.97, 0.025])

    assert coverage(0.02, lambda: Mean(losses(), range(100), DIFFERENCE).interval()) >= 0.95


def test_one_lost_answer_raises_the_upper_end():
    none, one = (Mean([lost] + [0] * 99, range(100), DIFFERENCE).interval()[1] for lost in (0, 1))
    assert (none, one) == pytest.approx((0.036, 0.054), abs=0.002)


def test_accuracy_relative_to_the_unpruned_model(random):
    def interval():
        unpruned = 1.0 * (random.random(60) < 0.7)
        return Ratio(unpruned * (random.random(60) < 0.97), unpruned, range(60)).interval()

    assert coverage(0.97, interval) >= 0.95


def test_lesions_that_share_the_fate_of_their_scan(random):
    def interval():
        kept = random.random((10, 8)) < random.beta(0.8, 0.2, (10, 1))
        return Mean(kept.ravel(), np.repeat(range(10), 8), SHARE).interval()

    assert coverage(0.8, interval) >= 0.95


@pytest.mark.parametrize(("inputs", "spread"), [(5, 1), (10, 1.5), (30, 1.5)])
def test_a_skewed_measure_with_no_bound_such_as_kl(random, inputs, spread):
    def interval():
        return Mean(random.lognormal(0, spread, inputs), range(inputs), POSITIVE).interval()

    assert coverage(np.exp(spread**2 / 2), interval) >= 0.95


def test_a_route_whose_damage_lies_in_a_small_cell(random):
    questions = [Question(str(n), n, "", "?", fingerprint=str(n)) for n in range(50)]
    cells = {question.id: "ocr" if question.line < 10 else "other" for question in questions}

    def interval():
        lost = 100.0 * (random.random(50) < [0.1] * 10 + [0] * 40)
        return mean_over_cells(lost, questions, cells, POINTS)[1]

    assert coverage(5, interval) >= 0.95


def test_the_tuner_seldom_passes_a_recipe_that_fails_on_rare_large_inputs():
    """1% of 200 inputs have ten questions, and all of those are lost: 9.2 points."""
    passed = 0
    for large in range(8):  # among the 120 that confirm
        losses = Losses([[1] * 10] * large + [[0]] * (120 - large), "accuracy", largest=10)
        passed += binom.pmf(large, 120, 0.01) * (losses.interval()[1] <= 5)
    assert passed <= 0.025
    assert Losses([[0]] * 120, "accuracy", largest=1).interval()[1] <= 5


def test_questions_on_one_input_count_as_one():
    alone, tenfold = (Losses([[0] * size] * 50, "accuracy", size).interval() for size in (1, 10))
    assert tenfold == pytest.approx(alone)
    assert alone == pytest.approx((-7.1, 7.1), abs=0.2)


def test_many_inputs_give_the_normal_interval(random):
    values = random.random(5000)
    low, high = Mean(values, range(5000), SHARE).interval()
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 5000**0.5, rel=0.15)


def test_the_inputs_that_a_limit_needs():
    assert fewest_inputs(1, [1]) == 368
    assert fewest_inputs(5, [1] * 99 + [10]) == 645
    assert Losses([[0]] * 50, "accuracy", 1).needed(1) == pytest.approx(368, rel=0.12)
    assert Losses([[0], [1]], "accuracy", 1).needed(5) is None


def test_repeated_attempts_share_one_chance_of_error():
    assert sum((1 - confidence_of(attempt)) / 2 for attempt in range(1, 999)) < 0.05
