"""MPM on its paper's own task: DINOv2 with a linear segmentation head, with and without merging.

    python -m benchmarks.segmentation $DATA

One head is fitted, on unmerged features of 60% of the photos, and serves both.
"""

import json
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate
from transformers import AutoImageProcessor, AutoModel

from benchmarks.measuring import spread
from prunescope.methods.mpm import EncoderMpm, merge_pairs

_MODEL, _PIXELS, _GRID, _CLASSES = "facebook/dinov2-small", 448, 32, 91
_FITTED_SHARE, _RESAMPLES = 0.6, 2000
_SCHEDULES = {"Unmerged": (), "MPM": EncoderMpm().blocks}


class Segmenter:
    def __init__(self) -> None:
        self._processor: Any = AutoImageProcessor.from_pretrained(_MODEL)
        self._model: Any = AutoModel.from_pretrained(_MODEL).eval().requires_grad_(False)
        self.head = nn.Linear(self._model.config.hidden_size, _CLASSES)
        self.spent = Counter[str]()
        self.rows = 0

    @contextmanager
    def _timed(self, part: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self.spent[part] += time.perf_counter_ns() - start

    def features(self, photo: Path, schedule: tuple[int, ...]) -> Tensor:
        """A row for every patch. The CLS token is never merged."""
        size = {"height": _PIXELS, "width": _PIXELS}
        picture = Image.open(photo).convert("RGB")
        given = self._processor(picture, size=size, do_center_crop=False, return_tensors="pt")
        with self._timed("blocks"):
            rows, row_of = self._model.embeddings(given.pixel_values)[0], torch.arange(_GRID**2)
        for index, block in enumerate(self._model.encoder.layer):
            if index in schedule:
                with self._timed("matching"):
                    merged, into = merge_pairs(rows[1:])
                    rows, row_of = torch.cat([rows[:1], merged]), into[row_of]
            with self._timed("blocks"):
                rows = block(rows[None])[0]
        self.rows = len(rows) - 1
        with self._timed("blocks"):
            normed: Tensor = self._model.layernorm(rows[1:])
        with self._timed("matching"):
            return normed[row_of]

    def fit(self, features: Tensor, labels: Tensor) -> None:
        optimiser = torch.optim.AdamW(self.head.parameters(), 3e-3, weight_decay=0.01)
        for _ in range(10):
            for batch in torch.randperm(len(labels)).split(1024):
                optimiser.zero_grad()
                cross_entropy(self.head(features[batch]), labels[batch]).backward()
                optimiser.step()
        self.head.requires_grad_(False)

    def segment(self, photo: Path, schedule: tuple[int, ...], size: torch.Size) -> Tensor:
        features = self.features(photo, schedule)
        with self._timed("head"):
            logits = self.head(features).view(1, _GRID, _GRID, -1).permute(0, 3, 1, 2)
            return interpolate(logits, size, mode="bilinear")[0].argmax(dim=0)


def _labels(path: Path, side: int | None = None) -> Tensor:
    image = Image.open(path)
    sized = image.resize((side, side), Image.Resampling.NEAREST) if side else image
    return torch.from_numpy(np.array(sized)).long()


def _overlaps(predicted: Tensor, true: Tensor) -> Tensor:
    """3 x classes: the intersection, the union and the true area."""
    both, said, area = (
        pixels.flatten().bincount(minlength=_CLASSES)
        for pixels in (true[predicted == true], predicted, true)
    )
    return torch.stack([both, said + area - both, area])


def _mean_iou(overlaps: Tensor, fitted: Tensor) -> float:
    """Over the classes that both splits hold."""
    both, union, area = overlaps.sum(dim=0)
    return 100 * float((both / union)[fitted & (area > 0)].mean())


def main(data: Path) -> None:
    torch.manual_seed(0)
    folder, model = data / "seg", Segmenter()
    rows = [json.loads(line) for line in (folder / "index.jsonl").read_text().splitlines()]
    photos = [(folder / row["media"], folder / row["semantic"]) for row in rows]
    random.Random(0).shuffle(photos)
    fitting, test = photos[: (cut := round(_FITTED_SHARE * len(photos)))], photos[cut:]
    labels = torch.cat([_labels(mask, _GRID).flatten() for _, mask in fitting])
    model.fit(torch.cat([model.features(photo, ()) for photo, _ in fitting]), labels)
    fitted = labels.bincount(minlength=_CLASSES) > 0

    found: dict[str, list[tuple[Tensor, Counter[str], int]]] = {name: [] for name in _SCHEDULES}
    for photo, mask in test:
        for name, schedule in _SCHEDULES.items():
            model.spent, true = Counter(), _labels(mask)
            predicted = model.segment(photo, schedule, true.shape)
            found[name].append((_overlaps(predicted, true), model.spent, model.rows))
    plain, merged = (torch.stack([overlaps for overlaps, _, _ in own]) for own in found.values())
    classes = int((fitted & (plain[:, 2].sum(dim=0) > 0)).sum())
    print(f"Fitted on {len(fitting)} photos, tested on {len(test)}, over {classes} classes.")
    for (name, own), overlaps in zip(found.items(), (plain, merged), strict=True):
        times = {p: [spent[p] / 1e6 for _, spent, _ in own] for p in ("matching", "blocks", "head")}
        listed = ", ".join(f"{part} {spread(values)} ms" for part, values in times.items())
        left = spread([count for _, _, count in own], 0)
        print(f"{name}: mIoU {_mean_iou(overlaps, fitted):.1f}, {left} patches, {listed}")
    ratios = [a[1].total() / b[1].total() for a, b in zip(*found.values(), strict=True)]
    draws = [torch.arange(len(test)), *torch.randint(len(test), (_RESAMPLES, len(test)))]
    lost = [100 - 100 * _mean_iou(merged[d], fitted) / _mean_iou(plain[d], fitted) for d in draws]
    low, high = np.percentile(lost[1:], [2.5, 97.5])
    print(
        f"{spread(ratios, 2)} times faster; {lost[0]:.1f}% of mIoU lost ({low:.1f} to {high:.1f})"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
