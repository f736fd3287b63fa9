"""Points that a visitor marks, moves and removes, and the window that a scan is shown in."""

import pytest

import prunescope as ps
from prunescope.app.page.inspect import inputs, labels
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.state import Input
from prunescope.media.masks import with_points
from prunescope.media.masks.marks import position_of
from tests.app.page.test_sharing import unanswered


@pytest.fixture
def session(host):
    with unanswered(session := Session(host)):
        inputs.open_example(session, "CT with labels")
        yield session
        session.stop()


def point_at(session, voxel, diameter):
    return (*(round(mm) for mm in position_of(session.state.input.media, voxel)), diameter)


def mark(session, point, label=None):
    labels.mark(session, labels.Mark(",".join(map(str, point)), label=label))
    return session.state.input.mask


def test_a_moved_or_removed_point_gives_the_mask_its_voxels_back(session):
    given = session.state.input
    first, second, moved = (point_at(session, (30, at, 90), 20) for at in (100, 130, 160))
    mark(session, first)
    one, other = mark(session, second).point_labels
    expected = with_points(given.mask, [moved, second], given.media)
    assert mark(session, moved, label=one).fingerprint == expected.fingerprint
    assert session.state.input.lesion == one

    labels.remove_point(session, one)
    assert session.state.input.mask.points == [second]
    with pytest.raises(ps.InputError, match="no longer there"):
        labels.remove_point(session, other)
    labels.remove_point(session, one)
    assert session.state.input.mask is given.mask


def test_a_point_that_is_moved_out_of_the_scan_stays_where_it_was(session):
    [label] = (before := mark(session, point_at(session, (30, 100, 90), 20))).point_labels
    with pytest.raises(ps.InputError, match="lies outside"):
        mark(session, (9999, 0, 0), label)
    assert session.state.input.mask is before


def test_a_window_goes_with_its_scan(session):
    session.edit({"window": "lung"})
    inputs.open_example(session, "Chest CT")
    assert session.state.settings.window == "lung", "it is the same scan"
    inputs.open_example(session, "Nodule")
    assert session.state.settings.window == ""
    assert "was for the last scan" in session.state.message.text


def test_a_mask_that_comes_with_points_outlasts_them(session):
    """As a cohort's lesion does, if the study had both masks and points."""
    given = session.state.input
    mask = with_points(given.mask, [point_at(session, (30, 100, 90), 20)], given.media)
    inputs.open_input(session, Input(given.media, mask), {})
    labels.remove_point(session, *mask.point_labels)
    assert session.state.input.mask is given.mask
