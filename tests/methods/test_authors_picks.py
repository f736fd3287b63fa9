"""Our methods keep the tokens that their authors' code keeps, and merge them to the same values."""

import numpy as np
import pytest
import torch

from prunescope.methods.framework.registry import make_method
from prunescope.methods.framework.selection import apply_selection
from prunescope.methods.framework.signals import Signals
from prunescope.methods.tome import ToMe
from prunescope.studies.routes.evolution import crowding, pareto_fronts, survivors
from prunescope.studies.routes.search import damage_of
from tests.methods.authors_picks import CASES, SOURCES
from tests.methods.authors_picks.inputs import layout_of, routes_of, tensors_of

TOLERANCE = 1e-4  # merging is applied in float32


def fingerprint(rows):
    """One number for each row: its product with a fixed direction."""
    direction = np.random.RandomState(0).standard_normal(rows.shape[1])
    return (rows.double().numpy() @ direction / np.linalg.norm(direction)).tolist()


def selected(source, case):
    method, tensors = make_method(source["method"], source["knobs"]), tensors_of(case)
    selection = method.select(Signals(layout_of(case), tensors, case.get("cut", 0)), case["budget"])
    return selection.kept, fingerprint(apply_selection(selection, tensors["tokens"]))


def merged_by_tome(_, case):
    """After 12 blocks: the first patch behind each row, in the rows' order, and the rows."""
    tensors, tome = tensors_of(case), ToMe(case["budget"])
    patches = tensors["tokens"]
    row_of = torch.arange(len(patches))
    for projection in tensors["block_keys"]:
        sizes = row_of.bincount()
        patches, index = tome.merge(patches, patches @ projection, sizes, after_cls=case["cls"])
        row_of = index[row_of]
    return list(map(row_of.tolist().index, range(len(patches)))), fingerprint(patches)


def ranked_routes(_, case):
    """The survivors, and every route's loss, crowding distance and front."""
    damages = {}
    for route, lost in routes_of(case).items():
        points = [100.0 * (1 - (case["questions"] - n) / case["questions"]) for n in lost]
        damages[route] = damage_of(points[:2], points[2:]) if case["target"] else damage_of(points)
    fronts = [sorted(front) for front in pareto_fronts(list(damages), damages)]
    distance = {r: d for front in fronts for r, d in crowding(front, damages).items()}
    kept, order = sorted(survivors(list(damages), damages, case["budget"])), sorted(damages)
    numbers = [damages[r].loss for r in order] + [min(distance[r], 99) for r in order]
    numbers += [next(at for at, front in enumerate(fronts) if r in front) for r in order]
    return [list(route) for route in kept], numbers


@pytest.mark.parametrize("name", SOURCES)
def test_it_equals_its_authors_code(name):
    ours = {"tome": merged_by_tome, "routes": ranked_routes}.get(name, selected)
    assert CASES[name]
    for case in CASES[name]:
        kept, values = ours(SOURCES[name], case)
        assert kept == case["kept"], f"seed {case['seed']}"
        if "values" in case:
            assert values == pytest.approx(case["values"], abs=TOLERANCE), f"seed {case['seed']}"
