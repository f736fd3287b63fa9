"""What is asked of Ray. There is no GPU here, so a mock stands in for the cluster."""

import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch

from prunescope import InputError
from prunescope.studies import study
from prunescope.studies.workers import RayWorkers
from tests.samples import CLIP


@pytest.fixture
def sweep(prunescope, tiny, tmp_path, monkeypatch):
    """On nodes with these resources. Gives the command's result, and what a worker reserved."""
    (questions := tmp_path / "q.csv").write_text(f"media,question\n{CLIP},What?\n")

    def run(nodes, *flags):
        ray = Mock(wait=lambda running: (running[:1], running[1:]), get=lambda done: done)
        ray.nodes.return_value = [{"Alive": True, "Resources": node} for node in nodes]
        task = Mock(remote=lambda _, job, task: list(job(tiny._engine, task)))
        ray.remote.return_value = lambda _: task
        monkeypatch.setitem(sys.modules, "ray", ray)
        quick = ["--methods=none", "--long-tokens=1", "--timed=0", "--no-controls"]
        result = prunescope("eval", questions, *quick, "--ray=local", "--out", tmp_path, *flags)
        options = ray.remote.call_args.kwargs if ray.remote.called else {}
        return result, {name: value for name, value in options.items() if "num_" in name}

    return run


@pytest.mark.parametrize(
    ("flags", "reserved"),
    [([], {"num_gpus": 1, "num_cpus": 6}), (["--device=cpu"], {"num_cpus": 2})],
)
def test_a_gpu_worker_gets_its_share_of_the_cores(sweep, flags, reserved):
    nodes = [{"CPU": 4.0}, {"CPU": 48.0, "GPU": 8.0}, {"CPU": 16.0, "GPU": 1.0}]
    (status, *_), found = sweep(nodes, "--frames=1", *flags)
    assert status == 0
    assert found == reserved


@pytest.mark.parametrize(
    ("here", "there", "frames"), [("cpu", "cuda", 32), ("cuda", "cpu", 12)], ids=["gpu", "cpu"]
)
def test_default_frames_follow_the_workers(sweep, tiny, tmp_path, monkeypatch, here, there, frames):
    model = replace(tiny._engine.model, device=torch.device(there), most_frames=99)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(here))
    monkeypatch.setattr(RayWorkers, "describe", lambda *_: model)
    monkeypatch.setattr(RayWorkers, "run", lambda *_: [])
    monkeypatch.setattr(
        study, "lock_folder", locking := Mock(side_effect=InputError("Far enough."))
    )
    sweep([{"CPU": 4.0}], f"--device={there}")
    assert locking.call_args.args[1].prompt_options.frames == frames


def test_a_second_gpu_is_refused_with_the_reason(sweep):
    (status, _, said), reserved = sweep([{"CPU": 8.0, "GPU": 2.0}], "--device=cuda:1")
    assert status == 2
    assert reserved == {}
    assert "Ray gives each worker one GPU" in said
