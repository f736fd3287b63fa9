"""The project as users get it: installed from a wheel, or unpacked without symbolic links."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import urlopen

import pytest

from scripts.driver import serve

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parent.parent
MAPPED = ("app", "assets", "methods", "viewers")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy in which each link is a text file, as git leaves it where links are not allowed."""
    copy = tmp_path_factory.mktemp("checkout")
    for folder in (*MAPPED, "prunescope"):
        skipped = shutil.ignore_patterns("__pycache__", *MAPPED)
        shutil.copytree(ROOT / folder, copy / folder, ignore=skipped)
    for folder in MAPPED:
        (copy / "prunescope" / folder).write_text(f"../{folder}")
    for name in ("app.py", "pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = ["wheel", "--no-deps", "--no-build-isolation", "--no-index", "-q", "-w", folder]
    subprocess.run([sys.executable, "-m", "pip", *build, checkout], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_and_no_generic_name(checkout, wheel):
    expected = {
        "/".join(("prunescope", *path.relative_to(checkout).parts)).replace(
            "prunescope/" * 2, "prunescope/"
        )
        for folder in (*MAPPED, "prunescope")
        for path in (checkout / folder).rglob("*")
        if path.is_file() and path.name not in MAPPED and "__pycache__" not in path.parts
    }
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name
    } == expected


def test_the_installed_command_serves_the_endpoint_and_the_page(wheel, tiny_model, tmp_path):
    site = tmp_path / "site"
    install = ["install", "--no-deps", "--no-index", "-q", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    command = (sys.executable, str(next(site.glob("*/prunescope*"))))
    environment = os.environ | {"PYTHONPATH": str(site), "PRUNESCOPE_MODEL": tiny_model}
    outside = {"cwd": tmp_path, "env": environment}

    where = [sys.executable, "-c", "import prunescope.assets as found; print(found.FOLDER)"]
    examples = Path(subprocess.check_output(where, text=True, **outside).strip())
    assert examples.is_relative_to(site.resolve())
    flags = "api", "--port=0", "--budget=9", f"--media-root={examples}"
    with serve(*flags, command=command, **outside) as server:
        picture = {"type": "image_url", "image_url": {"url": (examples / "cat.png").as_uri()}}
        asked = {"role": "user", "content": [picture, {"type": "text", "text": "What?"}]}
        body = json.dumps({"messages": [asked], "max_tokens": 1}).encode()
        reply = json.load(urlopen(f"{server.address}/chat/completions", body))
        assert reply["usage"]["visual_tokens"]["kept"] == 9
    with serve(command=command, **outside) as server:
        assert server.address.startswith("http://127.0.0.1:")
        for script in ("viewers/canvas/pane.js", "app/page/inspect/inspect.js"):
            assert b"export " in urlopen(f"{server.address}prunescope/scripts/{script}").read()


def test_app_py_runs_without_links_or_an_install(checkout):
    # -S skips the hook of the editable install, which would find the real checkout.
    libraries = os.pathsep.join(path for path in sys.path if path.endswith("site-packages"))
    listed = subprocess.check_output(
        [sys.executable, "-S", "app.py", "methods", "--json"],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": libraries},
    )
    assert "dive" in [method["name"] for method in json.loads(listed)]
