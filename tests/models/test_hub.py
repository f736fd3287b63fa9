"""Downloads and the cache, against a hub on this machine."""

import hashlib
import io
import itertools
import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load, save

import prunescope as ps
from prunescope.models import checkpoint, hub
from prunescope.models.fingerprint import Fingerprint
from prunescope.skip.embedder import Embedder
from tests.loopback import serving

MODEL = "lab/tiny"


class Hub:
    """Has one model. ``failing`` gives the answer for any path that holds one of its keys."""

    def __init__(self, folder):
        self.files = files_in(Path(folder))
        self.asked, self.failing = [], {}

    @property
    def commit(self):
        return hashlib.sha1(repr(self.files).encode()).hexdigest()

    def fetched(self):
        return {path.split("/", 5)[5] for path in self.asked if "/resolve/" in path}

    def __call__(self, path):
        self.asked.append(path)
        for part, answer in self.failing.items():
            if part in path:
                return answer
        if MODEL not in path:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if "/resolve/" in path:
            headers = {"X-Repo-Commit": self.commit}
            if (content := self.files.get(path.split("/", 5)[5])) is None:
                return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
            return 200, headers | {"ETag": hashlib.sha256(content).hexdigest()}, content
        about = {
            "id": MODEL,
            "sha": self.commit,
            "siblings": [{"rfilename": n} for n in self.files],
        }
        tree = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in self.files.items()
        ]
        return 200, {}, json.dumps(tree if "/tree/" in path else about).encode()


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def server(tiny_model, tmp_path, monkeypatch):
    with serving(server := Hub(tiny_model)) as address:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it would keep this address
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server


@pytest.fixture
def go_silent(server, monkeypatch):
    def at(part=""):
        server.failing = {part: None}
        monkeypatch.setattr(hub, "_WAIT_SECONDS", 0.5)
        monkeypatch.setattr(hub, "_WAIT_SECONDS_IF_CACHED", 0.5)

    return at


def opened(model=MODEL):
    """Its fingerprint."""
    return checkpoint.open_family(model, torch.device("cpu"), None, print).fingerprint


def test_only_what_is_loaded_is_fetched_and_then_the_hub_is_not_asked(server, tiny_model):
    needed, weights = set(server.files), server.files["model.safetensors"]
    for name in ("consolidated.safetensors", "pytorch_model.bin", "adapter_model.safetensors"):
        server.files[name] = weights
    for name in (*needed, "trainer_state.json", "optimizer.bin"):
        server.files[f"checkpoint-500/{name}"] = weights
    assert opened() == Fingerprint.of(Path(tiny_model))
    assert server.fetched() == needed
    server.asked.clear()
    assert opened() == Fingerprint.of(Path(tiny_model))
    assert server.asked == []


def pickled(tensors):
    torch.save(tensors, content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "write", "shards"),
    [
        ("pytorch_model.bin", pickled, 0),
        ("pytorch_model.bin", pickled, 2),
        ("model.safetensors", save, 2),
    ],
)
def test_weights_load_in_each_layout(server, name, write, shards):
    tensors = load(server.files.pop("model.safetensors"))
    places = {key: f"{at % shards}-{name}" if shards else name for at, key in enumerate(tensors)}
    for file in set(places.values()):
        server.files[file] = write({key: tensors[key] for key in places if places[key] == file})
    if shards:
        index = {"metadata": {}, "weight_map": places}
        server.files[f"{name}.index.json"] = json.dumps(index).encode()
    opened()  # which refuses a model that lacks any weight
    assert server.fetched() == set(server.files)


@pytest.mark.parametrize("part", ["", "/tree/", "config.json"])
def test_a_silent_hub_is_given_up_on(go_silent, part):
    go_silent(part)
    with pytest.raises(ps.InputError, match="the hub did not send it"):
        opened()


@pytest.mark.parametrize(
    "lacking", ["model.*", "tokenizer.json", "generation_*", "processor_*", "chat_template.*"]
)
def test_a_download_that_stopped_is_refused_until_it_is_finished(
    server, monkeypatch, tiny_model, lacking
):
    huggingface_hub.snapshot_download(MODEL, ignore_patterns=lacking)
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(ps.InputError, match="the hub did not send it"):
            opened()
    assert opened() == Fingerprint.of(Path(tiny_model))


def test_a_cached_model_is_completed_if_it_can_be_and_never_updated(server, go_silent, monkeypatch):
    server.files["merges.txt"] = b""
    folder = Path(huggingface_hub.snapshot_download(MODEL, ignore_patterns="merges.txt"))
    without = Fingerprint.of(folder)
    server.failing = {"merges.txt": (403, {}, b"")}
    assert opened() == without
    go_silent()
    assert opened() == without
    server.failing = {}
    server.asked.clear()
    monkeypatch.setattr(hub, "_WAIT_SECONDS_IF_CACHED", 60)
    assert opened() == Fingerprint.of(folder) != without
    assert not any("/main" in path for path in server.asked)


def test_a_download_reports_its_progress_and_prints_nothing(server, capfd, monkeypatch):
    monkeypatch.setattr("tqdm.std.time", itertools.count().__next__)  # so that each step is shown
    reported = []
    checkpoint.open_family(MODEL, torch.device("cpu"), None, reported.append)
    assert ("Downloading the model", "MB") in {(one.task, one.unit) for one in reported}
    assert capfd.readouterr() == ("", "")


def test_what_another_program_cached_loads_offline_but_no_other_branch(server, go_silent):
    for name in server.files:
        folder = Path(huggingface_hub.hf_hub_download(MODEL, name)).parent
    go_silent()
    assert opened() == Fingerprint.of(folder)
    (refs := folder.parent.parent / "refs").joinpath("main").rename(refs / "experiment")
    (refs / "main").write_text("0" * 40)
    with pytest.raises(ps.InputError, match="the hub did not send it"):
        opened()


def test_what_transformers_cached_loads_offline_though_it_left_files_out(server, monkeypatch):
    first, *others = (tensors := load(server.files.pop("model.safetensors")))
    places = {first: "1.safetensors"} | dict.fromkeys(others, "2.safetensors")
    for file in set(places.values()):  # with shards, it leaves a list of all the files
        server.files[file] = save({key: tensors[key] for key in places if places[key] == file})
    pictures = json.loads(server.files["processor_config.json"])["image_processor"]
    template = {"chat_template": server.files["chat_template.jinja"].decode()}
    for name, content in [
        ("model.safetensors.index.json", {"metadata": {}, "weight_map": places}),
        ("preprocessor_config.json", pictures),
        ("chat_template.json", template),
        ("training_config.json", {}),
    ]:
        server.files[name] = json.dumps(content).encode()
    server.failing = {"additional_chat_templates": (404, {"X-Error-Code": "EntryNotFound"}, b"")}
    transformers.AutoModelForImageTextToText.from_pretrained(MODEL)
    transformers.AutoProcessor.from_pretrained(MODEL)
    assert "training_config.json" not in server.fetched()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    opened()


def test_a_model_that_cannot_be_used_is_refused_before_its_weights(server, monkeypatch):
    monkeypatch.setattr(checkpoint, "free_memory", lambda _: 1000)
    with pytest.raises(ps.InputError, match="bfloat16 would halve"):
        opened()
    assert server.fetched() == {"config.json"}


@pytest.mark.parametrize(
    ("model", "code", "cause"),
    [
        (MODEL, "GatedRepo", "accept its terms"),
        (MODEL, "EntryNotFound", "no config.json"),
        ("lab/other", "", "no such model on the hub"),
    ],
)
def test_the_hubs_refusal_is_explained(server, model, code, cause):
    server.failing = {"/resolve/": (404, {"X-Error-Code": code}, b"")}
    with pytest.raises(ps.InputError, match=cause):
        opened(model)


@pytest.mark.slow
def test_the_embedder_needs_no_hub_once_it_is_cached(server, go_silent, tiny_model, tmp_path):
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = BertConfig(vocab_size=300, num_hidden_layers=1, **sizes)
    BertModel(config).save_pretrained(plain := tmp_path / "plain")
    shutil.copy(Path(tiny_model, "tokenizer.json"), plain)
    roles = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<s>"}
    (plain / "tokenizer_config.json").write_text(json.dumps(roles))
    SentenceTransformer(str(plain)).save(str(tmp_path / "embedder"), create_model_card=False)
    server.files = files_in(tmp_path / "embedder")

    first = Embedder(MODEL).fingerprint
    go_silent()
    server.asked.clear()
    assert Embedder(MODEL).fingerprint == first
    assert server.asked == []
    with pytest.raises(ps.InputError, match="the hub did not send it"):
        Embedder("lab/other")
