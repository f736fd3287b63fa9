import gc
import json
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import settings

import prunescope as ps
from prunescope import assets
from prunescope.app.cli import main
from prunescope.engine import context
from prunescope.methods.framework import registry
from prunescope.methods.qvs import QvsScorer
from prunescope.models.fingerprint import Fingerprint
from prunescope.records.training import TrainedFor, write_tensors
from scripts.tiny import FAMILIES, save_tiny
from tests.engine.stock import watch_blocks
from tests.samples import COFFEE, EXAMPLE, write_picture

REAL_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
# Training must cope with newlines, injections, recurrent layers and shared keys.
TRAINED = "llava_next", "qwen3_vl", "qwen3_5", "gemma4"

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_disk_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRUNESCOPE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return str(save_tiny("smolvlm", tmp_path_factory.mktemp("tiny-smolvlm")))


def with_qvs(model, folder):
    """Opened from a folder as a user's would be, with a scorer so that every method runs."""
    (questions := folder / "questions.csv").write_text(f"media,question\n{COFFEE},What?\n")
    train = ["skip", "train", str(questions), f"--model={model}", "--steps=1", "--long-tokens=2"]
    assert main([*train, f"--out={folder}/qvs"]) == 0
    return ps.Inspector(model, device="cpu", weights=folder / "qvs")


def with_untrained_qvs(model):
    """As `with_qvs`, but the scorer is as it would be before its first step."""
    torch.manual_seed(0)
    about = TrainedFor(model=str(model), fingerprint=Fingerprint.of(model).value, width=32)
    (weights := model / "qvs").mkdir()
    write_tensors(weights / assets.QVS_FILE, about, QvsScorer(about.width).state_dict())
    return ps.Inspector(model, device="cpu", weights=weights)


@pytest.fixture(scope="session")
def tiny(tiny_model, tmp_path_factory):
    return with_qvs(tiny_model, tmp_path_factory.mktemp("scorer"))


@pytest.fixture(scope="session")
def docling_model(tmp_path_factory):
    """It writes tags among its letters, and has room for only a short page."""
    folder = tmp_path_factory.mktemp("tiny-docling")
    save_tiny("idefics3", folder, tags=("<doctag>", "<text>"))
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 850
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.fixture(scope="session")
def docling(docling_model):
    return ps.Inspector(docling_model, device="cpu")


@pytest.fixture
def fresh(tiny):
    """The tiny model with nothing cached."""
    tiny._engine.clear_cache()
    return tiny


@pytest.fixture(scope="session")
def real():
    return ps.Inspector(REAL_MODEL, device="cpu")


@pytest.fixture(scope="session")
def examples():
    """The clip's frames are decoded once, as hundreds of tests ask for the same few."""
    found = {kind: ps.load(path) for kind, path in EXAMPLE.items()}
    decoded = cache(found["video"]._frame)
    found["video"]._frame = lambda index: decoded(index).copy()
    return found


@pytest.fixture(scope="session")
def few_crops(examples):
    """With a picture of two tiles and an overview, as each crop takes real weights seconds."""
    return examples | {"image": ps.load(examples["image"].frame(0)[50:350])}


@pytest.fixture(scope="session")
def families(tmp_path_factory):
    """Kept here, as pytest would make each one again for every file that a worker takes."""

    def opened(name):
        folder = save_tiny(name, tmp_path_factory.mktemp(name))
        return with_qvs(folder, folder) if name in TRAINED else with_untrained_qvs(folder)

    return cache(opened)


@pytest.fixture(
    scope="session",
    params=[
        pytest.param(name, marks=[pytest.mark.slow] * (name != "smolvlm")) for name in FAMILIES
    ],
)
def family(request, families):
    """A tiny model of each family."""
    return families(request.param)


@pytest.fixture
def prunescope(tiny_model, monkeypatch, capsys):
    monkeypatch.setenv("PRUNESCOPE_MODEL", tiny_model)

    def command(*words):
        capsys.readouterr()
        return main([str(word) for word in words]), *capsys.readouterr()

    return command


@pytest.fixture
def block_clock(monkeypatch):
    """Runs are timed on a clock that moves only when an encoder block runs, by its rows."""
    now = [0.0]

    def count(_, rows):
        now[0] += rows.shape[-2]

    watch_blocks(monkeypatch, count)
    monkeypatch.setattr(context, "time", SimpleNamespace(perf_counter=lambda: now[0]))


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Writes a plug-in's file. What it registers is forgotten after the test."""
    monkeypatch.setattr(registry, "_plugins", {})

    def write(source):
        (tmp_path / "mine.py").write_text(source)
        return tmp_path / "mine.py"

    return write


@pytest.fixture(scope="session")
def labelled(tiny, tmp_path_factory):
    """Two questions on each of ten pictures. The tiny model gets all but every fifth right."""
    folder, rows = tmp_path_factory.mktemp("questions"), []
    for number in range(20):
        noise = np.random.default_rng(number // 2).integers(256, size=(8, 8, 3), dtype="u1")
        path = write_picture(folder / f"{number // 2}.png", noise.repeat(8, 0).repeat(8, 1))
        said = tiny.run(path, f"Q{number}? Answer with one word.", tiles=1, max_new_tokens=1).answer
        row = {
            "media": path.name,
            "question": f"Q{number}?",
            "capability": ["ocr", "=<b>x"][number % 2],
        }
        rows.append(
            row | {"answers": [said or "?" if number % 5 else "never"], "box": [0, 0, 32, 16]}
        )
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "questions.jsonl"


@pytest.fixture(scope="session")
def trained(tiny_model, labelled, tmp_path_factory):
    """Every learned part of SKIP, for the tiny model."""
    folder = tmp_path_factory.mktemp("trained")
    flags = ["--tiles=1", "--short-tokens=1", "--steps=8", "--limit=12", f"--model={tiny_model}"]
    train = ["skip", "train", str(labelled), f"--passages={assets.PASSAGES}", f"--out={folder}"]
    assert main([*train, *flags]) == 0
    return folder


def pytest_collection_finish():
    """Or every full collection would walk through all of torch, transformers and Gradio again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that share something slow to start in one worker, and out of `make quick`."""
    for item in items:
        shared = [mark for mark in ("browser", "real_weights") if item.get_closest_marker(mark)]
        own = "skip" if item.path.parent.name == "skip" else item.path.stem
        if shared or own == "skip":  # SKIP's tests download the embedder
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else own))
