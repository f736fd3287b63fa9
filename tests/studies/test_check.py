import re

import pytest

from prunescope.app.cli import main
from prunescope.core.layout import Tile
from prunescope.models.square import SmolVlm
from prunescope.studies import check
from tests.engine.stock import started


def test_check_passes(family, capsys):
    assert main(["check", "--model", family._engine.model.name, "--device", "cpu"]) == 0
    assert (report := capsys.readouterr().out).count("pass  ") == 8
    # With fewer, one stray token would decide the verdict.
    assert min(map(int, re.findall(r"of (\d+) painted", report))) >= 5


@pytest.mark.parametrize("fault", ["mirrored", "misscaled"])
def test_check_finds_a_faulty_family(tiny_model, monkeypatch, capsys, fault):
    boxes, encode = Tile.span, SmolVlm.encode

    def doubled(*given):
        output = encode(*given)
        output.pooler_output = [2 * tokens for tokens in output.pooler_output]
        return output

    if fault == "mirrored":
        monkeypatch.setattr(
            Tile,
            "span",
            lambda tile, t, a, b, z: boxes(tile, t, tile.columns - z, b, tile.columns - a),
        )
    else:
        monkeypatch.setattr(SmolVlm, "encode", doubled)
    assert main(["check", "--model", tiny_model]) == 1
    subject = "Tokens lie where they look" if fault == "mirrored" else "Unpruned equals stock"
    assert f"FAIL  {subject}" in capsys.readouterr().out


@pytest.mark.real_weights
def test_a_real_encoder_finds_all_of_the_paint(real, examples):
    run = started(real, examples["video"], frames=1)
    assert check._finds_paint(run) == (True, "9 of 9 painted tokens changed most")
