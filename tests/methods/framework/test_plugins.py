"""A user's own method: the tutorial, the ways to add one, and what a bad one is told."""

import json
import re
import sys
from pathlib import Path

import pytest

import prunescope as ps
from prunescope.methods import load_plugin
from prunescope.methods.framework import registry
from prunescope.methods.framework.signals import Signal
from tests.samples import COFFEE

PAGES = [Path(__file__).parents[3] / "docs" / name for name in ("walks/method.md", "plugins.md")]
TUTORIAL = "".join(page.read_text(encoding="utf-8") for page in PAGES)
SCORING, SELECTING, CUTTING, BEFORE = re.findall(
    r"```python\n(from data.*?)```", TUTORIAL, re.DOTALL
)
HEADER = "import torch\nfrom prunescope.methods import *\n"


def scoring(body, more=""):
    return (
        f"{HEADER}class Mine(ScoringMethod):\n name = 'mine'\n def score(self, s): {body}\n {more}"
    )


def with_knob(post_init):
    source = scoring("pass", f"power: int = knob(1, '')\n def __post_init__(self): {post_init}")
    return source.replace(
        "class ", "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass "
    )


def selecting(body, more=""):
    return f"{HEADER}class Mine(Method):\n name = 'mine'\n def select(self, s, k): {body}\n {more}"


def test_the_tutorials_merging_method_runs(plugin, tiny):
    [name] = load_plugin(plugin(SELECTING))
    run = tiny.run(COFFEE, "?", method=name, budget=10, max_new_tokens=1)
    assert run.tokens.kept == 10
    assert len(run.selection.merged) == 310


def test_the_tutorials_method_with_three_cuts_runs(plugin, tiny):
    [name] = load_plugin(plugin(CUTTING))
    run = tiny.run(COFFEE, "?", method=name, budget=32, max_new_tokens=1)
    assert run.tokens.per_layer == [320, 224, 128, 32]


def test_the_docs_list_every_signal():
    assert [name for name in Signal.__args__ if f"`{name}`" not in TUTORIAL] == []


def test_an_entry_point_adds_a_method_and_a_broken_one_is_skipped(plugin, monkeypatch, caplog):
    site = plugin(SCORING).parent
    (info := site / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[prunescope.methods]\nbad = absent\nmine = mine\n")
    monkeypatch.syspath_prepend(site)
    registry._load_entry_points.cache_clear()
    assert list(registry.token_methods())[-1] == "outlier"
    assert "No module named 'absent'" in caplog.text
    del sys.modules["mine"]


def test_a_reloaded_plugin_is_not_served_from_the_cache(plugin, tiny):
    for sign, kept in [("", [319]), ("-", [0])]:
        load_plugin(plugin(scoring(f"return {sign}torch.arange(320)")))
        assert (
            tiny.run(COFFEE, "?", method="mine", budget=1, max_new_tokens=1).selection.kept == kept
        )


def test_a_knob_that_a_plugin_refuses_gets_one_line(plugin, tiny):
    load_plugin(plugin(with_knob("assert self.power < 2, 'too strong'")))
    with pytest.raises(ps.InputError, match=r"AssertionError at mine.py line 9: too strong\.$"):
        tiny.run(COFFEE, "?", method="mine", set={"power": 2})


def test_what_a_plugin_prints_stays_out_of_the_result(plugin, prunescope):
    file = plugin("print('loaded')\n" + scoring("print('scored'); return torch.arange(64)"))
    words = ["run", COFFEE, "-q?", "--tiles=1", "--method=mine", "--budget=1", "--json"]
    _, out, err = prunescope(*words, "--plugin", file)
    assert json.loads(out)["selection"]["kept"] == [63]
    assert {"loaded", "scored"} <= set(err.splitlines())


def test_a_plugin_that_overwrites_its_signals_harms_no_other_run(plugin, fresh):
    def run(method):
        return fresh.run(COFFEE, "?", method=method, max_new_tokens=3)

    before = run("carve")
    fresh._engine.clear_cache()
    on_pictures = (name for name in Signal.__args__ if name not in ("smaller_input", "voxels"))
    reads = f"reads = {tuple(on_pictures)}; layer = 1"
    load_plugin(
        plugin(scoring("[t.zero_() for t in s.tensors.values()]; return s['saliency']", reads))
    )
    run("mine")
    assert run("carve").selection == before.selection
    assert run("carve").answer == before.answer


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (scoring("return s['tokens']"), r"must be \(320,\).*shape \(320, 32\)"),
        (scoring("pass"), "returned None"),
        (scoring("return torch.zeros(320) / 0"), "NaN or infinity in `scores`"),
        (scoring("return s['features']"), "not in its `reads`"),
        (scoring("return 1 / 0"), "ZeroDivisionError at mine.py line 5"),
        (scoring("pass", "reads = ('atention',)"), "'atention' in `reads`"),
        (scoring("pass", "reads = 'tokens'"), "as a tuple"),
        (scoring("pass", "reads = ('last_attention',)"), "cannot cut at layer 0"),
        (scoring("pass", "power: int = knob(1, '')"), "needs @dataclass"),
        (scoring("pass", "name = 'My Method'"), "lower-case name"),
        (scoring("pass", "name = 'dive'"), "built-in"),
        (selecting("return [1]"), "must return a Selection"),
        (selecting("return Selection.keeping([3] * k, 320)"), "duplicate ids, such as 3"),
        (selecting("return Selection.keeping([3], 320)"), "kept 1 tokens when asked for 64"),
        (selecting("return Selection.keeping([-1], 320)"), "no token -1"),
        (selecting("return Selection.keeping(range(k), 99)"), "wrong shape: 99 values"),
        (selecting("return Selection([0], [0, 0] + [1] * 318)"), "into 1, which it did not keep"),
        (selecting("return Selection([0], [0] * 320)"), "no `weights`"),
        (selecting("return Selection([0], torch.zeros(320))"), "tolist"),
        (selecting("return Selection.keeping(range(k), 320)", "nested = True"), "an `order`"),
        (f"{HEADER}class Mine(ScoringMethod): name = 'mine'", "must define `score`"),
        (scoring("pass", "layer = '2'"), "whole-numbered layers.*gave \\('2',\\)"),
        (scoring("pass", "def cuts(self, depth): return ()"), "one or more whole-numbered"),
        (scoring("pass", "def cuts(self, depth): return (2, 1)"), "ascending order"),
        (scoring("pass", "def cuts(self, depth): 1 / 0"), "ZeroDivisionError at mine.py line 6"),
        (scoring("pass", "def fixed_count(self, total): 1 / 0"), "ZeroDivisionError at mine.py"),
        (scoring("pass", "def fixed_count(self, total): return 'a'"), "from `fixed_count`"),
        (with_knob("1 / 0"), "ZeroDivisionError at mine.py line 9"),
        ("def broken(:", r"SyntaxError.*line 1"),
        ("x = 1", "defines no subclass"),
    ],
)
def test_a_bad_plugin_is_told_what_is_wrong(plugin, tiny, source, cause):
    with pytest.raises(ps.InputError, match=cause):
        tiny.run(COFFEE, "?", method=load_plugin(plugin(source))[0], max_new_tokens=1)
