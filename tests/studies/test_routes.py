import json
import math
import random
import shutil
from collections import Counter
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import prunescope as ps
from benchmarks.route_search import optima_found, planted_damage
from prunescope.questions import read_questions
from prunescope.records.questions import Question
from prunescope.records.routes import Routes
from prunescope.studies.routes import evolution
from prunescope.studies.routes.evolution import Damage
from prunescope.studies.routes.search import DamageScorer, damage_of
from prunescope.studies.splits import cells_of
from tests.engine.stock import watch_blocks
from tests.samples import COFFEE
from tests.studies.test_sweep import QUICK, lines_of

routes_of_four = st.sets(st.integers(0, 11), min_size=4, max_size=4).map(lambda s: tuple(sorted(s)))


def four_splits(questions, seed):
    plan = SimpleNamespace(questions=questions, seed=seed)
    return DamageScorer(SimpleNamespace(plan=plan), None).splits


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_optimum_that_independent_ranking_misses(seed):
    judge = planted_damage(seed)
    history, finalists = evolution.evolve(judge, 16, 4, population=24, generations=16)
    [best, *_] = evolution.by_loss(judge(list(combinations(range(16), 4))))
    gentlest = evolution.by_loss(judge([(block,) for block in range(16)]))[:4]
    assert evolution.by_loss(judge(finalists))[0] == best != tuple(sorted(b for (b,) in gentlest))
    assert len({candidate.blocks for candidate in history}) < math.comb(16, 4) / 3


def test_a_small_space_is_tried_whole_so_its_optimum_is_always_found():
    found, _, visited = optima_found(12, 2, population=12, generations=3, exhaustive=None)
    assert found == 30
    assert visited == 66


@pytest.mark.parametrize(
    ("depth", "exhaustive", "whole"),
    [(12, None, True), (13, None, False), (12, False, False), (13, True, True)],
)
def test_all_is_tried_where_evolution_could_visit_as_many_unless_forced(depth, exhaustive, whole):
    judge = planted_damage(0, depth)  # three populations visit at most 72, of 66 or 78
    found = evolution.scout_routes(judge, depth, 2, 12, 3, exhaustive)
    if whole:
        assert [one.blocks for one in found[0]] == list(combinations(range(depth), 2))
    else:
        assert found == evolution.evolve(judge, depth, 2, 12, 3)


@given(routes_of_four, routes_of_four, st.integers())
def test_crossover_and_mutation(first, second, seed):
    child = evolution.crossover(first, second, random.Random(seed))
    assert len(child) == 4
    assert {*first} & {*second} <= {*child} <= {*first, *second}
    mutant = evolution.mutate(child, 12, random.Random(seed))
    assert len(mutant) == 4
    assert len({*child} ^ {*mutant}) == 2
    assert sorted(mutant) == list(mutant)
    assert {*mutant} <= {*range(12)}


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=2, max_size=16))
def test_pareto_fronts_and_survival(vectors):
    damages = {(at,): Damage(vector, sum(vector)) for at, vector in enumerate(vectors)}
    fronts = evolution.pareto_fronts(list(damages), damages)
    rank = {route: at for at, front in enumerate(fronts) for route in front}
    for (own,), at in rank.items():
        better = [
            rank[b,]
            for b, v in enumerate(vectors)
            if v != vectors[own] and (np.array(v) <= vectors[own]).all()
        ]
        assert at == max(better, default=-1) + 1
    kept = evolution.survivors(list(damages), damages, len(vectors) // 2)
    assert len(kept) == len(vectors) // 2
    assert max(map(rank.get, kept)) <= min(rank[route] for route in damages.keys() - set(kept))


def test_a_split_front_keeps_its_ends_and_then_the_least_crowded():
    vectors = [(0, 10, 1), (1, 9, 1), (2, 8, 1), (6, 4, 1), (10, 0, 1)]
    damages = {(at,): Damage(vector, 0) for at, vector in enumerate(vectors)}
    assert list(evolution.crowding(list(damages), damages).values()) == pytest.approx(
        [math.inf, 0.4, 1, 1.6, math.inf]
    )
    assert evolution.survivors(list(damages), damages, 3) == [(0,), (3,), (4,)]


def test_the_losses_are_the_papers():
    assert damage_of([0, 10]) == Damage((5, 10, 5), 6.5)
    assert damage_of([0, 10], [20, 40]) == Damage((5, 10, 30, 5), pytest.approx(10.25))


@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from("abc"), st.sampled_from("xy")), max_size=150
    ),
    st.integers(),
)
def test_splits_share_no_input_and_have_their_sizes(rows, seed):
    rows += [(input, "a", "x") for input in range(4)]
    questions = [
        Question(str(at), at, str(i), "?", capability=c, source=s)
        for at, (i, c, s) in enumerate(rows)
    ]
    splits = four_splits(questions, seed)
    inputs = [{question.media for question in split} for split in splits.values()]
    total = len({question.media for question in questions})
    assert sum(map(len, inputs)) == total
    assert sorted(question.line for split in splits.values() for question in split) == list(
        range(len(rows))
    )
    assert list(map(len, inputs)) == pytest.approx(
        [total * share for share in (0.2, 0.2, 0.2, 0.4)], abs=1
    )
    assert all(inputs)


def test_small_cells_are_pooled_into_their_capability():
    sizes = {
        ("a", "x"): 30,
        ("a", "y"): 20,
        ("b", "x"): 25,
        ("b", "y"): 5,
        ("c", "x"): 20,
        ("c", "y"): 12,
        ("c", "z"): 9,
    }
    questions = [
        Question(f"{c}{s}{n}", 0, "", "?", capability=c, source=s)
        for (c, s), size in sizes.items()
        for n in range(size)
    ]
    assert Counter(cells_of(questions).values()) == {
        "a / x": 30,
        "a / y": 20,
        "b": 30,
        "c / x": 20,
        "c": 21,
    }


@pytest.fixture
def search(prunescope, labelled, tmp_path):
    def search(*more, questions=labelled):
        status, *said = prunescope(
            "routes", questions, "--skip", 2, *QUICK, "--out", tmp_path, *more
        )
        return Routes.load(tmp_path / "routes.json") if status == 0 else said[1]

    return search


@pytest.mark.slow
def test_a_search_freezes_its_routes_before_it_opens_the_sealed_split(
    search, tiny, labelled, tmp_path, monkeypatch
):
    blocks = []
    watch_blocks(monkeypatch, lambda *_: blocks.append(1))
    routes = search("--pairs", "--beside", "mpm:1")
    results, questions = lines_of(tmp_path / "results.jsonl"), read_questions(labelled)
    assert len(results) == len({(result["question"], result["setting"]) for result in results})
    encoded = {
        (questions[int(result["question"]) - 1].media, result["setting"]) for result in results
    }
    assert len(blocks) < 0.75 * 4 * len(encoded), "routes should share their leading blocks"

    sealed = four_splits(questions, 0)["sealed"]
    is_sealed = [result["question"] in {q.id for q in sealed} for result in results]
    assert is_sealed == sorted(is_sealed)
    assert sum(is_sealed) <= len(sealed) * 8  # unpruned, three routes, three random ones and MPM

    def right(question, encoder):
        prompt = f"{question.text} Answer with one word."
        return (
            tiny.run(question.media, prompt, tiles=1, max_new_tokens=1, encoder=encoder).answer
            in question.answers
        )

    for frozen in (routes.searched, routes.contiguous, routes.beside[0]):
        lost = np.mean([right(q, None) - right(q, frozen.encoder) for q in sealed])
        assert frozen.sealed_damage == pytest.approx(100 * lost)
    assert np.diff(routes.contiguous.blocks).tolist() == [1]
    assert len(routes.random.averaged_over) == 3
    assert routes.scout_best.visited == 15
    assert sum(value is not None for row in routes.interactions for value in row) == 30

    blocks.clear()
    assert search("--pairs", "--beside", "mpm:1") == routes
    assert len(blocks) == 6, "a second run should need only the warm-up"
    assert search("--capability", "OCR", "--timed", 1).searched.collateral is not None
    assert Routes.load(tmp_path / "routes-2-shared.json") == routes


def test_a_route_file_works_as_an_encoder_for_its_own_model_alone(
    search, prunescope, tiny_model, labelled, tmp_path
):
    unlabelled = tmp_path / "q.csv"
    unlabelled.write_text(
        "media,question\n" + "".join(f"{labelled.parent}/{n}.png,Why?\n" for n in range(4))
    )
    routes = search("--long-tokens", 2, "--population", 2, questions=unlabelled)
    assert routes.damage == "kl"
    assert routes.scout_best.visited < routes.scout_best.possible
    assert search("--long-tokens", 2, "--population", 2, questions=unlabelled) == routes
    ask = [
        "run",
        COFFEE,
        "-q",
        "?",
        "--max-new-tokens",
        1,
        "--json",
        "--encoder",
        f"mpm+{tmp_path}/routes.json",
    ]
    copy = shutil.copytree(tiny_model, tmp_path / "copy")
    assert (
        json.loads(prunescope(*ask, "--model", copy)[1])["recipe"]["encoder"]
        == f"mpm:2,5+{routes.searched.encoder}"
    )
    weights = load_file(copy / "model.safetensors")
    save_file(
        weights | {"lm_head.weight": weights["lm_head.weight"] + 1}, copy / "model.safetensors"
    )
    assert "found for another model" in prunescope(*ask, "--model", copy)[2]


@pytest.mark.real_weights
@pytest.mark.parametrize(("name", "skips"), [("shared", "skip:7,10"), ("ocr", "skip:7,9")])
def test_a_preset_skips_its_blocks_on_its_own_model_alone(real, tiny, name, skips):
    asking = {"tiles": 1, "max_new_tokens": 1, "encoder": f"route:smolvlm2-256m-{name}"}
    assert real.run(COFFEE, "What?", **asking).recipe.encoder == skips
    with pytest.raises(ps.InputError, match="found for another model"):
        tiny.run(COFFEE, "What?", **asking)


def test_a_mistyped_preset_is_named(tiny):
    with pytest.raises(ps.InputError, match="Did you mean 'smolvlm2-256m-ocr'"):
        tiny.run(COFFEE, "What?", encoder="route:smolvlm-256m-ocr")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--skip", 6], "one must run"),
        (["--capability", "orc"], "Did you mean 'ocr'"),
        (["--limit", 4], "at least 4 inputs"),
    ],
)
def test_a_search_that_cannot_work_is_refused(search, more, cause):
    assert cause in search(*more)
