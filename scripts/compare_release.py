"""Does every method still give a release's records? ``python -m scripts.compare_release COMMIT``

Both versions run on the same tiny models and processor, so all but the timings must be equal.
That is also why this is no test: stored results would differ by rounding on another processor.
"""

import io
import json
import math
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import prunescope as ps

_ROOT = Path(__file__).resolve().parent.parent
_INPUTS = ("coffee.png", "cockatoo.mp4", "chest_ct.nii.gz")
_VARIANTS: list[dict[str, Any]] = [
    {"budget": 0.2},
    {"budget": 37, "positions": "compact", "encoder": "mpm:1,3+skip:4"},
]
_UNSTABLE = ("timings_ms", "reused", "versions", "format_version", "model")


def main(commit: str) -> int:
    from scripts.tiny import FAMILIES, save_tiny

    with tempfile.TemporaryDirectory() as name:
        folder, release = Path(name), Path(name, "release")
        archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(release, filter="tar")
        examples = release / "assets" / "examples"
        (questions := folder / "q.csv").write_text(f"media,question\n{examples / _INPUTS[0]},Why?")
        for family in FAMILIES:
            model = save_tiny(family, folder / "models" / family)
            flags = [f"--model={model}", "--steps=1", "--long-tokens=2", f"--out={model}/qvs"]
            _python(release, "-m", "prunescope", "skip", "train", str(questions), *flags)
        listed = json.loads(_python(release, "-m", "prunescope", "methods", "--json"))
        given = json.dumps([name, [method["name"] for method in listed]])
        old, new = (
            json.loads(_python(tree, __file__, "--list", given)) for tree in (release, _ROOT)
        )
    differing = [case for case in old if not _holds(new[case], old[case])]
    for case in differing:
        keys = [key for key, value in old[case].items() if not _holds(new[case].get(key), value)]
        print(f"{case}: {keys}")
    refused = sum("refused" in record for record in old.values())
    print(f"{len(differing)} of {len(old)} cases differ. The release refused {refused} of them.")
    return bool(differing)


def _holds(new: Any, old: Any) -> bool:
    """Whether all of ``old`` is in ``new``, apart from rounding."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and _holds(new[key], value) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        if not old:  # the first release did not name what downscale never encodes
            new = [x for x in new if not (isinstance(x, dict) and x.get("type") == "never_encoded")]
        return len(old) == len(new) and all(map(_holds, new, old))
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(new, old, rel_tol=1e-3, abs_tol=1e-6)
    return bool(new == old)


def _python(tree: Path, *words: str) -> bytes:
    environment = os.environ | {"PYTHONPATH": str(tree)}
    return subprocess.check_output([sys.executable, *words], cwd=tree, env=environment)


def _records(folder: str, methods: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Uses the public interface alone, so that it runs on any release."""
    assert Path(ps.__file__).resolve().is_relative_to(Path.cwd().resolve())
    inputs = [ps.load(Path(folder, "release", "assets", "examples", name)) for name in _INPUTS]
    # The first release had no Recipe, and never cropped.
    whole = {"crop": "none"} if hasattr(ps, "Recipe") else {}
    for model in sorted(Path(folder, "models").iterdir()):
        inspector = ps.Inspector(model, device="cpu", weights=model / "qvs")
        for media, method, variant in product(inputs, methods, _VARIANTS):
            keywords = variant | {"method": method, "frames": 4, "max_new_tokens": 8} | whole
            if whole and method == "medpruner":  # as the first release ran it
                keywords["set"] = {"merge_dropped": False}
            try:
                record = inspector.run(media, "What is shown?", **keywords).to_dict()
                del record["input"]["paths"]
            except ps.InputError as error:
                record = {"refused": str(error)}
            stable = {key: value for key, value in record.items() if key not in _UNSTABLE}
            yield f"{model.name}, {media.kind}, {method}, {variant}", stable


if __name__ == "__main__":
    if sys.argv[1] == "--list":
        print(json.dumps(dict(_records(*json.loads(sys.argv[2])))))
    else:
        sys.exit(main(sys.argv[1]))
