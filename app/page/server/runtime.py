"""What the page can know only once torch is imported: the hardware, and the methods on offer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from prunescope import assets
from prunescope.app.page.server.settings import Precision
from prunescope.core.defaults import cache_folder
from prunescope.core.errors import InputError
from prunescope.core.files import make_folder
from prunescope.core.hardware import (
    choose_device,
    choose_dtype,
    default_frames,
    fast_precision,
    release_memory,
)
from prunescope.core.progress import Progress
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine
from prunescope.methods.framework.base import Method, provenance
from prunescope.methods.framework.encoder_spec import MERGINGS, block_methods, make_encoder
from prunescope.methods.framework.knobs import knobs_of
from prunescope.methods.framework.recipe import resolve
from prunescope.methods.framework.registry import token_methods
from prunescope.questions.marking.metrics import ACCURACY, METRICS
from prunescope.skip.weights import WeightSource

_PRECISIONS = {"bf16": "bfloat16", "int8": "int8"}


class Runtime:
    def __init__(self, device: str | None, dtype: str | None, weights: Path | None) -> None:
        self._device, self._scorers = choose_device(device), WeightSource.at(weights)
        own = choose_dtype(self._device, dtype)
        self._named_dtype, self._dtype = dtype, str(own).removeprefix("torch.")
        if self._dtype == "float16" and dtype in (None, "auto"):
            self._dtype += ", unless its family needs a wider dtype"
        self._low_precision = fast_precision(self._device, own)
        self._starts_low = self._low_precision == "bf16" and dtype in (None, "auto")
        self.frames = default_frames(self._device)
        self.methods = token_methods()
        self.release_memory = release_memory

    def precision(self, chosen: Precision) -> str | None:
        """What both sides and the unpruned run add to their encoder."""
        is_low = self._starts_low if chosen is None else chosen == "low"
        return self._low_precision if is_low else None

    def split_encoder(self, spec: str | None) -> tuple[list[int], str]:
        """The blocks that it skips, and the text of its other parts."""
        plan = resolve(Recipe(encoder=spec)).encoder
        return list(plan.skipped), replace(plan, skipped=()).spec or ""

    def open(self, name: str, report: Callable[[Progress], None]) -> Engine:
        release_memory()  # of the model before
        engine = Engine.open(name, self._device, self._named_dtype, self._scorers, report)
        # Nothing that is made from a visitor's upload outlasts their session.
        with suppress(InputError):  # then nothing is kept
            make_folder(cache_folder())
        return engine.with_empty_cache(disk=cache_folder() / "examples", only_under=assets.FOLDER)

    def catalogue(self, models: list[str]) -> dict[str, Any]:
        """The choices for the browser's menus."""
        encoders = {name: f"Merge patches with {found.title}" for name, found in MERGINGS.items()}
        for name, method in block_methods().items():
            encoders[make_encoder(name).spec or name] = f"{method.title} first"
        for name, preset in assets.ROUTE_PRESETS.items():
            if preset.model in models:
                encoders[assets.ROUTE_PREFIX + name] = "A searched route"
        notes = {"full": f"Every run is in {self._dtype}."}
        if self._low_precision:
            notes["low"] = f"Every run's encoder is in {_PRECISIONS[self._low_precision]}."
        return {
            "methods": [_describe(method) for method in self.methods.values()],
            "encoders": encoders,
            "frames": self.frames,
            "precision": "low" if self._starts_low else "full",
            "precisions": notes,
            "metrics": [ACCURACY, *METRICS],
        }


def _describe(method: type[Method]) -> dict[str, Any]:
    return {
        "name": method.name,
        "title": method.title,
        "summary": str(method.summary),
        "source": provenance(method),
        "paper": method.paper,
        "control": method.control,
        "suits": method.suits,
        "knobs": [vars(knob) | {"whole": type(knob.default) is int} for knob in knobs_of(method)],
    }
