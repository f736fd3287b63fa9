"""Programs that follow the last release's docs still work. Stored files: see tests/records."""

import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import torch

from prunescope import assets
from prunescope.app.cli import _tidied
from prunescope.app.cli.arguments import make_parser
from prunescope.methods import load_plugin
from tests.samples import CHEST, CHEST_LABELS, COFFEE

DOCS = Path(__file__).with_name("354fec7.md").read_text(encoding="utf-8")
PROGRAMS = re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL)
[COMMANDS] = re.findall(r"```sh\n(.*?)```", DOCS, re.DOTALL)


def test_every_command_line_is_accepted():
    for line in COMMANDS.splitlines():
        flags = make_parser().parse_args(_tidied(shlex.split(line, comments=True)[1:]))
        assert callable(import_module(flags.module).execute), line


def test_every_program_runs(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(COFFEE, "photo.jpg")
    shutil.copy(assets.FOLDER / "cat.png", "other.png")
    shutil.copy(CHEST, "scan.nii.gz")
    shutil.copy(CHEST_LABELS, "labels.nii.gz")
    Path("questions.csv").write_text("media,question,answers\nphoto.jpg,What is it?,cup\n")
    names = {"__name__": __name__}
    for program in (one for one in PROGRAMS if "@dataclass" not in one):
        exec(re.sub(r"HuggingFaceTB/[\w-]+", Path(tiny_model).as_posix(), program), names)
    assert [run.tokens.kept for run in names["both"].runs] == [64, 64]
    assert "dive at 25%" in list(names["sweep"].to_frame().setting)
    assert len(names["evidence_order"](torch.randn(9, 4), torch.randn(3, 4), 2)) == 2


@pytest.mark.parametrize("name", ["outlier", "runs", "busy"])
def test_every_plug_in_runs(name, tiny, plugin):
    [program] = (one for one in PROGRAMS if f'name = "{name}"' in one)
    assert load_plugin(plugin(program)) == [name]
    assert tiny.run(COFFEE, "?", method=name, budget=9, max_new_tokens=1).tokens.kept == 9
