"""The flags that make a serving engine prune as a recipe does."""

import math
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from prunescope import Recipe
from prunescope.app.page.inspect import exports, inputs
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import Session
from prunescope.core.files import read_versioned
from prunescope.methods.framework.serving_flags import serving_flags
from prunescope.records.tuning import Tuning
from prunescope.viewers.reports import tuning as report
from tests.app.page.test_sharing import asked
from tests.samples import STORED

EDGE = "--visualPrune --visualPruneAlgo dart --dartReductionRatio 0.8 --dartPivotImageTokens 4"


def rate_of(method, keep, total):
    flags = serving_flags(Recipe(method=method, budget=keep), total).flags
    return float(re.search(r" (0\.\d+) ", flags)[1])


@pytest.mark.parametrize(
    ("method", "knobs", "engine", "flags"),
    [
        ("evs", {}, "vLLM", "--video-pruning-rate 0.8 --video-pruning-method evs"),
        ("vidcom2", {}, "vLLM", "--video-pruning-rate 0.8 --video-pruning-method vidcom2"),
        ("dart", {"text_pivots": 2}, "TensorRT Edge-LLM", f"{EDGE} --dartPivotTextTokens 2"),
        ("cdpruner", {}, "OpenVINO GenAI", "GenerationConfig.pruning_ratio = 80"),
    ],
)
def test_a_share_becomes_the_engines_flags(method, knobs, engine, flags):
    served = serving_flags(Recipe(method=method, budget=0.2, set=knobs))
    assert served.engine == engine
    assert served.flags == flags
    assert "Qwen3-VL" in served.about
    assert served.about.endswith("We have not run them.")


@given(st.integers(1, 20_000), st.integers(1, 20_000), st.integers(1, 4))
@example(128, 1152, 1)
def test_the_engines_own_rounding_gives_our_count(keep, removed, tiles):
    size = keep + removed
    assert math.floor(size * (1 - rate_of("evs", keep, size))) == keep
    assert math.ceil(size * (1 - rate_of("dart", tiles * keep, tiles * size))) == keep


def test_a_whole_percentage_never_removes_everything():
    assert serving_flags(Recipe(method="cdpruner", budget=1), 320).flags.endswith("= 99")


@pytest.mark.parametrize(
    ("method", "knobs", "advice"),
    [
        ("dart", {}, ["preset=edge_llm"]),
        ("dart", {"preset": "edge-llm"}, []),
        ("vidcom2", {"meet_budget": False}, ["meet_budget=true"]),
        ("vidcom2", {}, []),
    ],
)
def test_it_names_the_knob_that_would_match_the_engine(method, knobs, advice):
    about = serving_flags(Recipe(method=method, budget=0.2, set=knobs)).about
    assert re.findall(r"set (\S+) to match", about) == advice


@pytest.mark.parametrize(
    ("method", "budget", "total"),
    [("dive", 0.2, 64), ("gone", 0.2, 64), ("evs", 1.0, 64), ("evs", 99, 64), ("evs", 9, None)],
)
def test_there_are_none_without_an_engine_or_a_share_to_remove(method, budget, total):
    assert serving_flags(Recipe(method=method, budget=budget), total) is None


@pytest.mark.parametrize("shown", [report.as_text, report.as_fragment, report.as_page])
def test_a_tuning_shows_them(shown):
    tuning, served = (
        read_versioned(STORED / "tuning-1.json", Tuning, "tuning", 1),
        serving_flags(Recipe(method="evs", budget=0.3)),
    )
    text = shown(tuning, served)
    assert all(part in text for part in ("In vLLM", served.flags, served.about))
    assert "In vLLM" not in shown(tuning, serving_flags(tuning.chosen))


def test_the_export_tab_shows_them_only_for_a_side_that_has_them(tiny_model):
    session = Session(host := ModelHost([tiny_model], "cpu", None))
    inputs.open_example(session, "Cat")
    session.stop()
    shown = asked(session, percent=25, a={"method": "dive"}, b={"method": "dart"}).shown
    html = exports.report("export", shown, host)
    [(side, flags)] = re.findall(r'<pre id="serving-(.)"[^>]*>(.*?)</pre>', html)
    assert side == "b"
    assert flags.split()[3:5] == ["--dartReductionRatio", "0.758"]  # 16 of 64
    assert serving_flags(Recipe(method="dart", budget=0.25)).about in html
