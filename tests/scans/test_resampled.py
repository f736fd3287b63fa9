"""The roles of a series that had to be resampled come with the scan that they lie on."""

from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import SimpleITK

import prunescope as ps
from prunescope.app.cli import main
from prunescope.app.page.inspect import exports
from tests.media.test_geometry import tilted_slices

SCAN = "resampled-scan.nii.gz"


@pytest.mark.parametrize(("heights", "degrees"), [([0, 4, 8, 12], 18), ([0, 4, 8, 20], 0)])
def test_a_run_writes_the_resampled_scan_and_says_so(
    tiny_model, tmp_path, capsys, heights, degrees
):
    series, out = tilted_slices(tmp_path / "series", heights, degrees), tmp_path / "out"
    flags = ["-q?", "--frames=1", "--max-new-tokens=1", f"--model={tiny_model}", f"--out={out}"]
    main(["run", str(series), *flags])
    assert f"the shape of the resampled scan, {SCAN}" in capsys.readouterr().err
    assert np.array_equal(ps.load(out / SCAN).voxels, ps.load(series).voxels)
    assert nibabel.load(out / SCAN).affine == pytest.approx(
        nibabel.load(out / "roles.nii.gz").affine
    )
    assert SimpleITK.ReadImage(out / "roles.nii.gz").GetSize() == nibabel.load(out / SCAN).shape


@pytest.mark.parametrize(("degrees", "is_offered"), [(18, True), (0, False)])
def test_the_page_offers_it_only_where_it_differs(tmp_path, degrees, is_offered):
    scan = ps.load(tilted_slices(tmp_path, [0, 4, 8, 12], degrees))
    shown = SimpleNamespace(scene=SimpleNamespace(sample=SimpleNamespace(media=scan)), answers=dict)
    assert (SCAN in exports.offered(shown)) == is_offered
