"""What became of a label, in one sentence. viewers/canvas/verdict.js words it alike."""

from prunescope.records.run import Coverage


def verdict(found: Coverage) -> str:
    sentence = f"{found.name} was {fate_of(found)}: {_details(found)}."
    return f"{sentence} {found.place}" if found.place else sentence


def fate_of(found: Coverage) -> str:
    """What became of the largest part of the whole label. It is "mostly" only for a majority."""
    shown = _fates(found) | {"kept": found.kept - found.hidden}
    parts = {"never sampled": found.never_sampled, "hidden": found.hidden, **shown}
    main = max(parts, key=parts.__getitem__)
    if parts[main] == found.size:
        return main
    return f"{'mostly' if 2 * parts[main] > found.size else 'partly'} {main}"


def shares_of(found: Coverage) -> dict[str, str]:
    """The verdict's figures: how much of the label was sampled, and the rest as shares of that."""
    unmerged = found.kept if found.unmerged is None else found.unmerged
    counts = _fates(found) | {"unmerged": unmerged, "hidden": found.hidden}
    shares = {name: _percent(count, found.sampled) for name, count in counts.items() if count}
    if found.chance is not None:
        shares["chance"] = _percent(round(1000 * found.chance), 1000)
    return {"sampled": _percent(found.sampled, found.size), **shares}


def _details(found: Coverage) -> str:
    if not found.sampled:
        nowhere = f"on no sampled {'frame' if found.event else 'slice'}"
        return f"it lies {'outside the crop' if found.cropped else nowhere}"
    shares = shares_of(found)
    parts = [f"{shares[fate]} {fate}" for fate in _fates(found) if fate in shares]
    if (unmerged := shares.get("unmerged")) != shares.get("kept"):
        parts[0] += f" ({unmerged or '0%'} unmerged)"
    text = f"of the {shares['sampled']} that was sampled, " * bool(found.never_sampled)
    text += ", ".join(parts)
    if "chance" in shares:
        text += f"; chance would keep {shares['chance']}"
    if "hidden" in shares:
        text += f"; brighter tissue in the slab hides {shares['hidden']}"
    return text


def _percent(part: int, whole: int) -> str:
    """Never 0% for a little, nor 100% for nearly all."""
    rounded = (200 * part + whole) // (2 * whole)
    if rounded in (0, 100) and 0 < part < whole:
        return "over 99%" if rounded else "under 1%"
    return f"{rounded}%"


def _fates(found: Coverage) -> dict[str, int]:
    return {
        "kept": found.kept,
        "merged": found.merged,
        "dropped": found.dropped - found.never_encoded,
        "never encoded": found.never_encoded,
    }
