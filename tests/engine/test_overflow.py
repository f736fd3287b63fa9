"""NaN and infinity are refused, wherever they arise."""

import pytest
import torch

import prunescope as ps
from prunescope.core.hardware import require_finite
from prunescope.engine import Request, answer_together
from prunescope.engine.decoding import Continuation

NOT_FINITE = pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])


@pytest.fixture
def start(fresh, examples):
    def started(engine=fresh._engine, **keywords):
        recipe = ps.Recipe(tiles=1, max_new_tokens=3, **keywords)
        return engine.start(Request(examples["image"], "?", recipe, ignore_eos=True))

    return started


def spoil(monkeypatch, owner, name, value):
    """The last number of each result becomes ``value``."""
    sound = getattr(owner, name)

    def spoiled(*arguments):
        result = sound(*arguments).clone()
        result[(-1,) * result.ndim] = value
        return result

    monkeypatch.setattr(owner, name, spoiled)


def refused(remedy=""):
    return pytest.raises(ps.InputError, match=f"overflowed.*{remedy}")


@NOT_FINITE
def test_in_the_prefill(fresh, start, monkeypatch, value):
    spoil(monkeypatch, fresh._engine.family.model.lm_head, "forward", value)
    with refused():
        start().record()


@NOT_FINITE
def test_in_decoding_and_the_pass_for_the_divergence(start, monkeypatch, value):
    (unpruned := start()).divergence_from(unpruned)
    pruned = [start(method="random", budget=budget) for budget in (4, 8)]
    spoil(monkeypatch, Continuation, "feed", value)
    with refused():
        answer_together(pruned)  # only the last row is spoiled
    with refused():
        pruned[0].answer()
    with refused():
        pruned[0].divergence_from(unpruned)
    monkeypatch.undo()
    assert [len(run.answer().ids) for run in pruned] == [3, 3]


@pytest.mark.parametrize("encoder", ["bf16", "mpm:2+bf16", "tome:4+bf16"])
def test_in_the_encoder_and_nothing_reaches_the_disk(fresh, start, tmp_path, encoder):
    engine = fresh._engine.with_empty_cache(disk=tmp_path)
    block = fresh._engine.family.encoder.blocks[0]
    with block.mlp.register_forward_hook(lambda *a: a[2] * torch.inf), refused("Drop bf16"):
        start(engine, encoder=encoder).record()
    assert list(tmp_path.rglob("*.pt")) == []
    start(engine, encoder=encoder).record()
    assert len(list(tmp_path.rglob("*.pt"))) == 1


def test_half_precision_is_told_to_widen():
    with refused("Use a wider dtype"):
        require_finite(torch.tensor(7e4).half(), dtype=torch.float16, precision=None)
