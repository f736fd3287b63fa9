"""A plug-in's digest changes with what it computes, and with nothing else."""

import sys

import pytest

from prunescope.methods import load_plugin
from prunescope.methods.framework.plugin_digest import plugin_digest
from prunescope.methods.framework.registry import make_method

PLUGIN = """
import functools, logging, os, threading, time
from dataclasses import dataclass
from pathlib import Path
import numpy as np
import torch
from prunescope.methods import ScoringMethod, knob

HERE = Path(__file__).parent
{setup}

@dataclass(frozen=True)
class Mine(ScoringMethod):
    name = "mine"
    source: str = knob({knob!r}, "Where the weights are.")

    def score(self, signals):
        {use}
"""


@pytest.fixture
def digest(plugin, tmp_path, monkeypatch):
    """As a new process would find it, after the weights and the module were written with ``n``."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "runs" / "best").mkdir(parents=True)
    (tmp_path / "lab").mkdir()

    def digest(n, setup="", use="pass", knob=""):
        if n is not None:
            for name in ("w_1.pt", "runs/w_2.pt", "runs/best/w"):
                (tmp_path / name).write_text("w" * n)
            (tmp_path / "lab" / "nets.py").write_text(
                f"import time\nSTART = time.time()\nSCALE = {n}\ndef f(): return SCALE"
            )
        for name in ("lab", "lab.nets"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        load_plugin(plugin(PLUGIN.format(setup=setup, use=use, knob=knob)))
        return plugin_digest(make_method("mine"))

    return digest


@pytest.mark.parametrize(
    "given",
    [
        {"setup": "@functools.cache\ndef load(): return HERE / 'w_1.pt'", "use": "load()"},
        {"use": "os.path.join(HERE, 'runs', 'w_2.pt')"},
        {"use": "return f'w_{signals}.pt'"},
        {"knob": "runs"},
        {"knob": "runs/best/w"},
        {"use": "from lab import nets; nets.f()"},
        {"setup": "import lab.nets", "use": "lab.nets.f()"},
        {"setup": "from lab.nets import f", "use": "f()"},
    ],
)
def test_it_follows_weights_and_modules(digest, given):
    first = digest(1, **given)
    assert digest(None, **given) == first
    assert digest(2, **given) != first


@pytest.mark.parametrize(
    "value",
    [
        "torch.full((4, 4), {}).to_sparse()",
        "torch.full((4, 4), {})[:1, 1]",
        "np.array([({}, 0)], np.dtype('i1, f8', align=True))",
        "{{'scale': {}}}, logging.getLogger('mine'), threading.Lock()",
    ],
)
def test_it_follows_values(digest, value):
    first, again, other = (digest(1, f"VALUE = {value.format(n)}", "VALUE") for n in (1, 1, 2))
    assert first == again != other


def test_what_cannot_be_hashed_counts_as_changed(digest, caplog):
    given = "VALUE = torch.zeros(2, device='meta')", "VALUE"
    assert digest(1, *given) != digest(None, *given)
    assert "Cannot tell whether mine has changed" in caplog.text
