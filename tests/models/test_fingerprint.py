"""What tells one model from another, and what is tied to it."""

import hashlib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import prunescope as ps
from prunescope import assets
from prunescope.core import digests
from prunescope.core.files import write_json
from prunescope.engine import Engine, Request
from prunescope.models.fingerprint import Fingerprint, _warn_of_sample
from prunescope.models.loaded import family_around, identify
from prunescope.records.routes import Routes
from prunescope.records.timed_routes import load_search
from prunescope.skip.weights import Weights, WeightSource
from tests.models.test_loaded import loaded
from tests.samples import COFFEE, STORED


@pytest.fixture
def copy(tiny_model, tmp_path):
    return Path(shutil.copytree(tiny_model, tmp_path / "copy"))


def retrain(folder):
    """Changes a weight only past its first bytes."""
    tensors = load_file(file := folder / "model.safetensors")
    tensors[next(name for name in tensors if "connector" in name)][-1] += 1
    save_file(tensors, file, {"format": "pt"})


def test_it_covers_each_file_that_is_loaded_and_no_other(tiny_model, copy):
    files, original = list(copy.iterdir()), Fingerprint.of(Path(tiny_model))
    for name in ("README.md", "routes.json", "pytorch_model.bin"):
        (copy / name).write_text("{}")
    assert Fingerprint.of(copy) == original
    found = [original]
    for file in files:
        file.write_bytes(file.read_bytes() + b" ")
        found.append(Fingerprint.of(copy))
    assert len({each.value for each in found}) == len(files) + 1 > 6
    assert {each.sampled for each in found} == {original.sampled}


def test_unused_weights_change_nothing_but_what_the_first_release_stored_still_matches(copy):
    original = Fingerprint.of(copy)
    for name in ("ema.safetensors", "adapter_model.safetensors"):
        save_file({"unused": torch.ones(3)}, copy / name)
    assert Fingerprint.of(copy) == original
    together = load_file(copy / "model.safetensors") | {"unused": torch.ones(3)}
    firsts = {name: tensor.numpy().tobytes()[:256] for name, tensor in together.items()}
    stored = hashlib.sha256(repr(sorted(firsts.items())).encode()).hexdigest()[:16]
    assert Fingerprint.of(copy).matches(stored)
    (copy / "ema.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    assert Fingerprint.of(copy).sampled == original.sampled


def test_it_covers_every_shard(copy):
    (copy / "model.safetensors").rename(shard := copy / "part-2.safetensors")
    (copy / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"a": shard.name}})
    )
    before = Fingerprint.of(copy)
    shard.write_bytes(shard.read_bytes()[:-4] + b"else")
    assert Fingerprint.of(copy).value != before.value


def test_a_large_file_is_read_only_if_its_digest_is_not_known(tmp_path, monkeypatch):
    reads, read = [], digests.hash_file
    monkeypatch.setattr(digests, "hash_file", lambda path: reads.append(path) or read(path))
    monkeypatch.setattr(digests, "_ALWAYS_READ_BYTES", 0)
    one, two = (hashlib.sha256(content).hexdigest() for content in (b"one", b"two"))
    for name in ("blobs", "snapshots"):
        (tmp_path / name).mkdir()
    (blob := tmp_path / "blobs" / one).write_bytes(b"one")
    (link := tmp_path / "snapshots" / "weights").symlink_to(f"../blobs/{one}")

    def twice(path):
        reads.clear()
        return {digests.file_digest(path), digests.file_digest(path)}, len(reads)

    assert twice(link) == ({one}, 0)
    monkeypatch.setattr(digests, "_CLOCK_STEP_SECONDS", 1000)
    assert twice(blob) == ({one}, 2)  # too fresh for its times to be trusted
    monkeypatch.setattr(digests, "_CLOCK_STEP_SECONDS", -1)
    assert twice(blob) == ({one}, 1)
    link.write_bytes(b"two")
    os.utime(blob, ns=(0, link.lstat().st_mtime_ns + 1))
    assert twice(link) == ({two}, 1)


def test_a_retrained_model_is_never_silently_taken_for_the_original(copy, tmp_path, caplog):
    request = Request(ps.load(COFFEE), "?", ps.Recipe(tiles=1, max_new_tokens=1))
    first = Engine.open(str(copy), "cpu")
    reused = [
        first.with_empty_cache(disk=tmp_path / "encodings").run(request).reused for _ in range(2)
    ]
    retrain(copy)
    second = Engine.open(str(copy), "cpu")
    reused.append(second.with_empty_cache(disk=tmp_path / "encodings").run(request).reused)
    assert ["encode" in stages for stages in reused] == [False, True, False]

    weights, routes = Weights.open(STORED / "weights-1"), Routes.load(STORED / "routes-1.json")
    routes = replace(routes, searched=replace(routes.searched, blocks=(1,)))

    def as_weights(engine, fingerprint):
        about = replace(weights.about, fingerprint=fingerprint)
        WeightSource(replace(weights, about=about)).load(engine.model)

    def as_route(engine, fingerprint):
        write_json(tmp_path / "routes.json", replace(routes, fingerprint=fingerprint))
        engine.check_encoder(ps.Recipe(encoder=str(tmp_path / "routes.json")))

    for use in (as_weights, as_route):
        caplog.clear()
        _warn_of_sample.cache_clear()
        use(first, first.model.fingerprint)
        assert caplog.messages == []
        use(second, first.model.identity.sampled)
        assert "if the model has been retrained" in caplog.text
        with pytest.raises(ps.InputError, match="another model"):
            use(second, first.model.fingerprint)


def test_training_is_not_resumed_with_other_weights(prunescope, copy, tmp_path):
    (questions := tmp_path / "questions.csv").write_text(f"media,question\n{COFFEE},What?\n")
    flags = [f"--model={copy}", "--steps=1", "--tiles=1", "--long-tokens=1"]
    train = ["skip", "train", questions, *flags, "--out", out := tmp_path / "out"]
    assert prunescope(*train)[0] == 0
    assert Weights.open(out).about.fingerprint == Fingerprint.of(copy).value
    retrain(copy)
    shutil.rmtree(out / "examples")
    status, _, message = prunescope(*train)
    assert status == 2
    assert "weights or configuration have changed" in message


def test_a_loaded_model_is_its_checkpoint_only_while_all_of_it_is(tiny_model):
    model, processor = loaded(tiny_model)
    stored, seen = Fingerprint.of(Path(tiny_model)), []

    def matches():
        identify(family := family_around(model, processor, copied=True))
        seen.append(fingerprint := family.fingerprint)
        return [fingerprint.matches(stored.value), fingerprint.matches(stored.sampled)]

    watched = Engine.around(model, processor)
    assert watched.model.identity == stored
    assert watched.refreshed() is watched
    processor.image_processor.image_mean = [0.1, 0.2, 0.3]
    assert matches() == [True, True]
    assert watched.refreshed() is not watched
    text = model.config.text_config
    epsilon, text.rms_norm_eps = text.rms_norm_eps, 0.5
    assert matches() == [False, False]
    text.rms_norm_eps, layers = epsilon, model.get_decoder().layers
    layers[0], layers[1] = layers[1], layers[0]
    assert matches() == [False, False]
    layers[0], layers[1] = layers[1], layers[0]
    layers[0].mlp.up_proj.weight.data[-1, -1] += 1
    assert matches() == [False, False]
    assert len({each.value for each in (stored, *seen)}) == 5


@pytest.mark.real_weights
def test_what_is_bundled_has_the_whole_fingerprint(real):
    searches = map(load_search, assets.ROUTE_SEARCHES.glob("*.json"))
    stored = {route.fingerprint for route in (*searches, *assets.ROUTE_PRESETS.values())}
    assert stored == {real._engine.model.fingerprint}
    assert real._engine.trained_scorer().about.fingerprint == real._engine.model.fingerprint


def test_every_bundled_scorer_has_a_whole_fingerprint():
    assert {len(Weights.open(one).about.fingerprint) for one in assets.weight_folders()} == {32}
