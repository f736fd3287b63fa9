"""The part of ``--encoder`` that names a searched route: a file, or a bundled preset."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from prunescope import assets
from prunescope.errors import unknown
from prunescope.methods.encoder import EncoderPlan, blocks_spec
from prunescope.methods.encoder_spec import make_encoder
from prunescope.route_record import Routes

_PRESET = "route:"


def resolve_encoder(spec: str | PathLike[str] | None) -> EncoderPlan:
    text, found_for = str(spec or ""), None
    parts = [text] if text.endswith(".json") and Path(text).is_file() else text.split("+")
    for at, part in enumerate(part.strip() for part in parts):
        if path := _route_file(part):
            routes = Routes.load(path)
            parts[at] = blocks_spec("skip", routes.searched.blocks)
            found_for = routes.model, routes.fingerprint
    return replace(make_encoder("+".join(parts)), found_for=found_for)


def _route_file(part: str) -> Path | None:
    if not part.lower().startswith(_PRESET):
        return Path(part).expanduser() if part.lower().endswith(".json") else None
    if (name := part.lower().removeprefix(_PRESET)) not in (presets := assets.route_presets()):
        raise unknown("route preset", name, presets)
    return presets[name]
