import json
import shutil
import socket

import pytest

from prunescope.methods.framework.registry import token_methods
from tests.samples import CHEST, CHEST_LABELS, CLIP, COFFEE


def test_run_prints_the_answer_alone(prunescope, tiny):
    status, out, err = prunescope(
        "run", COFFEE, "-q", "What?", "--method", "dive", "--budget", "64"
    )
    assert status == 0
    assert out == tiny.run(COFFEE, "What?", method="dive", budget=64).answer + "\n"
    assert "64 of 320 tokens" in err


def test_json_holds_the_promised_fields(prunescope):
    _, out, _ = prunescope("run", CLIP, "-q", "What?", "--budget", "25%", "--frames", 3, "--json")
    run = json.loads(out)
    assert run["format_version"] == 2
    assert run["answer"]
    assert [run["tokens"][key] for key in ("total", "kept", "layer_average")] == [192, 48, 120]
    assert sorted(run["selection"]["order"]) == run["selection"]["kept"]
    assert len(run["selection"]["owner"]) == len(run["layout"]) == 192
    assert run["layout"][73]["frame"] == 60
    assert run["layout"][73]["box"] == [80, 45, 160, 90]
    assert all(run["timings_ms"][stage] > 0 for stage in ("encode", "select", "prefill", "decode"))


def test_out_writes_a_record_that_replay_repeats(prunescope, tmp_path):
    keywords = "--method carve --budget 30 --encoder mpm:1 --set fold-threshold=0.9 --frames 2"
    sampling = ["--frame-range", "20-31", "--window", "-160,240", "--mask", CHEST_LABELS]
    _, out, _ = prunescope(
        "run", CHEST, "-q", "What?", *keywords.split(), *sampling, "--json", "--out", tmp_path
    )
    pictures = [
        f"{stem}-slice-00{z}.png" for stem in ("encoder-merges", "overlay") for z in (20, 31)
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        ".run.json.local",
        *pictures,
        "roles.nii.gz",
        "run.json",
        "view.html",
    ]

    status, again, err = prunescope("run", "--replay", tmp_path / "run.json", "--json")
    first, second = json.loads(out), json.loads(again)
    assert status == 0
    assert first["input"]["window"] == [-160, 240]
    assert first | {"timings_ms": None} == second | {"timings_ms": None}
    assert "The replay matches the record." in err


def test_replay_looks_beside_the_record_and_notices_another_input(prunescope, tmp_path):
    picture = shutil.copy(COFFEE, tmp_path / "mine.png")
    prunescope("run", picture, "-q", "What?", "--tiles", 1, "--out", tmp_path / "out")
    record = tmp_path / "out" / "run.json"
    picture.unlink()
    assert "Cannot find 'mine.png'" in prunescope("run", "--replay", record)[2]
    shutil.copy(COFFEE.with_name("cat.png"), tmp_path / "out" / "mine.png")
    assert "in: input" in prunescope("run", "--replay", record)[2]


def test_methods_lists_the_registry(prunescope):
    listed = json.loads(prunescope("methods", "--json", "--device", "cpu")[1])
    assert [method["name"] for method in listed] == list(token_methods())
    assert {"none", "random", "uniform", "dive", "carve", "mpm"} <= set(token_methods())
    assert "retrieval_share=0.25" in prunescope("methods")[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "absent.png", "-q", "?"], "no file or folder"),
        (["run", __file__, "-q", "?"], "is not a picture"),
        (["run", "-q", "?"], "Give an input"),
        (["run", COFFEE, "-q", "?", "--budget", "-5%"], "Bad budget"),
        (["run", COFFEE, "-q", "?", "--method", "magic"], "Unknown method"),
        (["run", COFFEE, "-q", "?", "--set", "layer"], "KNOB=VALUE"),
        (["run", COFFEE, "-q", "?", "--frames", "many"], "--frames"),
        (["run", COFFEE, "-q", "?", "--tiles", "0"], "tiles must be"),
        (["run", COFFEE, "-q", "?", "--model", "./absent/model/"], "Cannot load the model"),
        (["run", COFFEE, "-q", "?", "--out", COFFEE], "Cannot write"),
        (["rnu"], "Did you mean 'run'"),
        (["--device", "abacus"], "Cannot use the device"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(prunescope, words, cause):
    status, out, err = prunescope(*words)
    assert status == 2
    assert out == ""
    assert len(err.splitlines()) == 1
    assert cause in err


def test_a_port_in_use_is_explained(prunescope):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = prunescope("--port", taken.getsockname()[1])
    assert status == 2
    assert "Cannot listen on 127.0.0.1" in err
