"""Writes the question files for the clip and scan sweeps in docs/results.md.

Run it as ``python -m benchmarks.unlabelled_questions $DATA DIR``.
"""

import json
import sys
from pathlib import Path

from prunescope import assets

_TUMOURS = {
    "sarcoma_019.nii.gz": "sarcoma_019_mask.nii.gz",
    "sarcoma_025.nii.gz": "sarcoma_025_mask.nii.gz",
    "sarcoma_035.nrrd": "sarcoma_035_mask.nrrd",
}
_ABOUT_CLIPS = ("What happens in this video?", "Which objects can be seen?")
_ABOUT_SCANS = ("Which part of the body does this scan show?", "Describe anything abnormal.")


def main(data: Path, out: Path) -> None:
    ct = data.resolve() / "ct"
    clips = [assets.FOLDER / "cockatoo.mp4", *sorted(data.resolve().glob("video/*.mp4"))]
    scans = [assets.FOLDER / "chest_ct.nii.gz", ct / "abdomen.nii.gz", ct / "chest_angio.nii.gz"]
    scans += [ct / name for name in _TUMOURS]
    clip_rows = [{"media": str(clip), "question": text} for clip in clips for text in _ABOUT_CLIPS]
    scan_rows = [
        {"media": str(scan), "question": text}
        | ({"mask": str(ct / _TUMOURS[scan.name])} if scan.name in _TUMOURS else {})
        for scan in [*scans, ct / "dicom_head_tilt"]
        for text in _ABOUT_SCANS
    ]
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in {"scans": scan_rows, "stacks": clip_rows + scan_rows}.items():
        (out / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
