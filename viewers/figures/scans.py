"""A scan's tokens in three dimensions: as a NIfTI label map, and plotted inside the body."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import plotly.graph_objects as go
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from skimage import filters, measure

from prunescope.core.selection import Pruning, Role, Selection, role_maps
from prunescope.media.volume import Volume
from prunescope.records.run import RunRecord
from prunescope.viewers.canvas import PALETTE
from prunescope.viewers.figures.plots import blank_figure

RESAMPLED_FILE = "resampled-scan.nii.gz"
ABOUT_RESAMPLED = (
    "The series is tilted or has gaps, so the roles have the shape of the resampled scan, "
    f"{RESAMPLED_FILE}"
)

_LEGEND = "0 unsampled 1 dropped 2 merged 3 kept 4 anchor 5 retrieved 6 unencoded"
_NEVER_ENCODED = 6

_SKIN_HU = -400
_SURFACE_CELLS = 48


def save_role_volume(volume: Volume, pruning: Pruning, path: Path) -> None:
    roles = np.zeros(volume.voxels.shape, np.uint8)
    for frame, plane in role_maps(pruning, volume.size).items():
        roles[frame] = plane
    if unencoded := set(pruning.selection.never_encoded):
        total = len(pruning.layout)
        encoded = Selection.keeping(set(range(total)) - unencoded, total)
        for frame, plane in role_maps(Pruning(pruning.layout, encoded), volume.size).items():
            roles[frame][plane == Role.DROPPED] = _NEVER_ENCODED
    image = _as_nifti(volume, roles)
    image.header.set_intent("label")
    image.header["descrip"] = _LEGEND
    nibabel.save(image, path)


def save_resampled_scan(volume: Volume, path: Path) -> None:
    """The voxels that the roles of a `resampled` scan lie on."""
    nibabel.save(_as_nifti(volume, volume.voxels), path)


def _as_nifti(volume: Volume, values: NDArray[Any]) -> nibabel.Nifti1Image:
    """The header is made afresh, so that no text from the source file's header gets out."""
    image = nibabel.Nifti1Image(volume.as_stored(values), volume.stored_affine)
    image.set_sform(volume.stored_affine, "scanner")
    image.header.set_xyzt_units("mm")
    return image


def tokens_in_body(volume: Volume, runs: Mapping[str, RunRecord]) -> go.Figure:
    figure = blank_figure(600)
    if surface := _body_surface(volume):
        (x, y, z), (i, j, k) = (part.T for part in surface)
        figure.add_mesh3d(
            x=x, y=y, z=z, i=i, j=j, k=k, color="#9aa4b2", opacity=0.12, hoverinfo="skip"
        )
    styles = [(PALETTE["sides"]["a"], "diamond", 3.5), (PALETTE["sides"]["b"], "circle-open", 7)]
    for (name, run), (colour, symbol, size) in zip(runs.items(), styles, strict=False):
        x, y, z = token_centres(volume, run).T
        figure.add_scatter3d(
            x=x,
            y=y,
            z=z,
            name=name,
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": size},
            text=[f"token {kept}, slice {run.layout[kept].frame}" for kept in run.selection.kept],
            hovertemplate="%{text}<br>%{x:.0f}, %{y:.0f}, %{z:.0f} mm",
        )
    sides = ("Right", "Front", "Head") if volume.oriented else "xyz"
    titles = {f"{axis}axis": f"{side}, mm" for axis, side in zip("xyz", sides, strict=True)}
    axes = {axis: {"title": title, "gridcolor": "#9aa4b2"} for axis, title in titles.items()}
    camera = {"eye": {"x": -0.8, "y": 1.9, "z": 0.45}, "center": {"x": 0, "y": 0, "z": -0.15}}
    return figure.update_layout(scene={"aspectmode": "data", "camera": camera, **axes})


def token_centres(volume: Volume, run: RunRecord) -> NDArray[np.float64]:
    """K x 3: where each kept token lies in the patient, in RAS millimetres."""
    places = [run.layout[kept] for kept in run.selection.kept]
    # Boxes run along pixel edges, and an affine maps pixel centres.
    indices = [
        (place.frame, (place.box[1] + place.box[3] - 1) / 2, (place.box[0] + place.box[2] - 1) / 2)
        for place in places
    ]
    return np.asarray(apply_affine(volume.affine, np.reshape(indices, (-1, 3))))


def _body_surface(volume: Volume) -> tuple[NDArray[Any], NDArray[Any]] | None:
    steps = np.maximum(1, np.array(volume.voxels.shape) // _SURFACE_CELLS)
    coarse = volume.voxels[:: steps[0], :: steps[1], :: steps[2]]
    body = coarse > (_SKIN_HU if volume.in_hounsfield else filters.threshold_otsu(coarse.ravel()))
    smooth = filters.gaussian(np.pad(body, 2).astype(float), 0.8)
    if smooth.max() <= 0.5:
        return None
    vertices, faces, _, _ = measure.marching_cubes(smooth, 0.5)
    return apply_affine(volume.affine, (vertices - 2) * steps).astype(np.float32), faces
