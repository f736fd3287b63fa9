import json
import re
from dataclasses import replace
from itertools import compress, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.route_search import WIDE, least_damage
from prunescope import assets
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.questions import read_questions
from prunescope.records.timed_routes import load_search
from prunescope.studies.routes.search import recipe_of
from prunescope.studies.routes.speedup import EncoderSpace
from prunescope.studies.splits import flat
from prunescope.studies.tuning.scoring import parts_of
from prunescope.viewers.reports import timed_routes as report
from tests.samples import COFFEE, STORED
from tests.studies.test_sweep import QUICK, lines_of


@pytest.mark.parametrize(
    ("merges", "skips", "precisions"), [(0, 2, []), (1, 0, ["int8"]), (3, 2, ["bf16", "int8"])]
)
def test_a_space_lists_each_of_its_routes_once(merges, skips, precisions):
    space, expected = EncoderSpace(3, merges, skips, precisions), set()
    for merged, kinds in product(
        product([0, 1], repeat=3), product(["full", "skip", *precisions], repeat=3)
    ):
        if (
            sum(merged) <= merges
            and kinds.count("skip") <= skips
            and not {"bf16", "int8"} <= {*kinds}
        ):
            expected.add((merged, kinds))
    listed = [
        (
            tuple(int(block in route.merges_before) for block in range(3)),
            tuple(
                "skip" if b in route.skipped else route.precision_of(b) or "full" for b in range(3)
            ),
        )
        for route in (make_encoder(recipe.encoder) for recipe in space.recipes(0))
    ]
    assert sorted(listed) == sorted(expected - {((0, 0, 0), ("full",) * 3)})
    assert space.size == len(listed)
    assert all(map(space.holds, space.recipes(0)))


@pytest.mark.parametrize("spec", ["none", "tome:8", "mpm:1,2", "skip:1", "bf16", "focus+int8"])
def test_a_space_holds_nothing_else(spec):
    assert not EncoderSpace(6, 1, 0, ["int8"]).holds(recipe_of(spec))


@given(st.fixed_dictionaries({name: st.sampled_from(axis) for name, axis in WIDE.axes.items()}))
def test_every_point_is_a_route_that_leads_back_to_it(point):
    if (recipe := WIDE.recipe_at(point)).encoder:
        assert WIDE.holds(recipe)
        assert WIDE.recipe_at(point | WIDE.point_of(recipe)) == recipe


def test_the_search_beats_as_many_random_routes():
    searched, drawn = zip(*(least_damage(seed, 8, 4) for seed in range(4)), strict=True)
    assert np.mean(searched) < 0.8 * np.mean(drawn)


@pytest.fixture
def search(prunescope, labelled, tmp_path, block_clock):
    def search(*more, questions=labelled):
        status, *said = prunescope("routes", questions, *QUICK, "--out", tmp_path, *more)
        return load_search(tmp_path / "routes.json") if status == 0 else said[1]

    return search


@pytest.mark.slow
def test_a_timed_search_is_frozen_before_the_sealed_split_and_resumes(
    search, prunescope, tiny, labelled, tmp_path
):
    flags = "--speedup=1.3", "--population=3", "--generations=2", "--beside=skip:1,2"
    routes, file = search(*flags), tmp_path / "results.jsonl"
    trials, sealed = lines_of(file), flat(parts_of(read_questions(labelled), 0)[1])
    is_sealed = [trial["question"] in {q.id for q in sealed} for trial in trials]
    assert is_sealed == sorted(is_sealed)
    assert [found.encoder for found in routes.beside] == ["mpm:2,5", "int8", "skip:1,2"]
    opened = {trial["setting"] for trial in compress(trials, is_sealed)}
    finalists = routes.searched.encoder, "mpm:2,5", "int8", "skip:1,2"
    assert opened == {"none", *(f"none + {encoder}" for encoder in finalists)}

    # Four blocks of six, whether or not the first was shared with the stock encoder.
    scouted = {one.encoder: one for one in routes.scouted}
    assert scouted["skip:1,2"].speedup == 1.5
    assert routes.beside[2].encoder_speedup.value == 1.5
    assert routes.reached
    fast = [one for one in routes.scouted[3:] if one.speedup >= 1.3]
    assert scouted[routes.searched.encoder].kl <= min(one.kl for one in fast)
    for one in routes.scouted:
        beaten = any(o.kl < one.kl and o.speedup >= one.speedup for o in routes.scouted)
        assert not (beaten and one.on_front)

    def measured(question, encoder):
        prompt, asking = f"{question.text} Answer with one word.", {"tiles": 1, "max_new_tokens": 1}
        run = tiny.run(question.media, prompt, method="none", encoder=encoder, **asking)
        return run.answer in question.answers

    lost = {
        found.encoder: 100
        * np.mean([measured(q, None) - measured(q, found.encoder) for q in sealed])
        for found in (routes.searched, routes.beside[2])
    }
    assert routes.searched.points_lost.value == pytest.approx(lost[routes.searched.encoder])
    assert routes.beside[2].points_above_searched.value == pytest.approx(
        lost["skip:1,2"] - lost[routes.searched.encoder]
    )
    kl = np.mean([t["kl"] for t in compress(trials, is_sealed) if "skip:1,2" in t["setting"]])
    assert routes.beside[2].kl.value == pytest.approx(kl)

    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    assert search(*flags) == routes == load_search(tmp_path / "routes-1.3x.json")
    assert len(lines_of(file)) == len(trials)
    assert routes.searched.encoder in (tmp_path / "routes-1.3x.html").read_text()
    ask = "run", COFFEE, "-q?", "--max-new-tokens=1", "--json", f"--encoder={tmp_path}/routes.json"
    assert json.loads(prunescope(*ask)[1])["recipe"]["encoder"] == routes.searched.encoder


def test_a_small_space_is_tried_whole_and_a_missed_target_is_said(search, labelled, tmp_path):
    unlabelled = tmp_path / "q.csv"
    rows = (f"{labelled.parent}/{number}.png,Why?\n" for number in range(4))
    unlabelled.write_text("media,question\n" + "".join(rows))
    space = "--max-merges=0", "--max-skips=1", "--precisions=none", "--long-tokens=1"
    routes = search("--speedup=5", *space, questions=unlabelled)
    assert routes.tried == 6
    assert routes.possible == 6
    assert routes.reached is False
    assert routes.searched.encoder.startswith("skip:")
    assert routes.searched.points_lost is None
    assert "so the pick is the fastest" in report.about(routes)[0]
    assert "Points lost" not in report.sealed_cells(routes)[0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--skip --speedup is required"),
        (["--speedup=2", "--skip=1"], "not allowed with"),
        (["--speedup=1"], "above 1"),
        (["--speedup=nan"], "above 1"),
        (["--speedup=2", "--pairs"], "--pairs goes only with --skip"),
        (["--skip=2", "--max-skips=0"], "--max-skips goes only with --speedup"),
        (["--speedup=2", "--max-merges=-1"], "0 or more"),
        (["--speedup=2", "--precisions=int4"], "Did you mean 'int8'"),
        (["--speedup=2", "--exhaustive", "--max-skips=5", "--precisions=int8,bf16"], "the most is"),
        (["--speedup=2", "--max-merges=0", "--max-skips=0", "--precisions=none"], "No route"),
    ],
)
def test_a_timed_search_that_cannot_work_is_refused(search, flags, cause):
    assert cause in search(*flags)


def test_the_views_offer_the_pick_its_rivals_and_the_front():
    routes = load_search(STORED / "routes-timed-1.json")
    offered = re.findall('data-pick="(.*?)"', report.sealed_table(routes))
    assert offered == ["mpm:1,2,5", "mpm:2,5", "int8", "skip:1,2"]
    drawn = {trace.name: set(trace.text) for trace in report.pareto_plot(routes).data}
    assert drawn["Pick"] == {offered[0]}
    assert drawn["Rivals"] == {*offered[1:]}
    assert drawn["Pareto front"] == {*re.findall('data-pick="(.*?)"', report.front_table(routes))}
    assert "int8" in drawn["Tried"] - drawn["Pareto front"]


def test_the_report_says_when_the_sealed_split_misses_the_speed_up():
    routes = load_search(assets.ROUTE_SEARCHES / "smolvlm2-256m-speed-up-2.json")
    assert "On the sealed split it fell short, at 1.88." in report.about(routes)[0]
    assert "fell short" not in report.about(replace(routes, target=1.8))[0]
