"""Times as users type them, and an answer's words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import prunescope as ps
from prunescope.core.times import parse_time_range, time_range_text
from prunescope.core.words import changed_words, changes, edit_score, split_words


@pytest.mark.parametrize(
    "given",
    [
        "4:10-4:18.5",
        "04:10 – 04:18,5",
        "250-258.5",
        "250 s to 258.5 s",
        "250,258.5",
        "00:04:10,000 --> 00:04:18,500",
        (250, 258.5),
        ["4:10", "4:18.5"],
    ],
)
def test_a_time_range_is_read_as_it_is_typed(given):
    assert ps.Recipe(time_range=given).time_range == (250, 258.5)


@pytest.mark.parametrize(
    "given", ["4:18-4:10", "4:10", "4:70-5:80", "-5-3", "a-b", (1, None), "1-"]
)
def test_a_bad_time_range_is_refused(given):
    with pytest.raises(ps.InputError, match="Bad time range"):
        ps.Recipe(time_range=given)


@given(st.lists(st.integers(0, 10**8), min_size=2, max_size=2))
def test_a_time_range_reads_back_as_it_is_written(milliseconds):
    times = tuple(value / 1000 for value in sorted(milliseconds))
    assert parse_time_range(time_range_text(times)) == times


def test_one_kind_of_range_replaces_the_other():
    assert ps.Recipe(frame_range="1-2").override(time_range="3-4") == ps.Recipe(time_range=(3, 4))
    with pytest.raises(ps.InputError, match="not both"):
        ps.Recipe(frame_range="1-2", time_range="3-4")


@pytest.mark.parametrize(
    "tagged",
    [
        "<doctag><text><loc_1><loc_20>If a < b,</text>\n<text>then c.</text></doctag>",
        '<td colspan="2">If a < b,<br/>then c.</td>',
        "<|box_start|>(1,2),(30,40)<|box_end|>If a < b, then c.",
    ],
)
def test_tags_and_coordinates_are_not_words(tagged):
    assert edit_score(tagged, "If a < b, then c.") == 1
    assert not any(changed_words(tagged, "If a < b, then c."))
    assert edit_score(tagged, "If a < b, then d.") == pytest.approx(16 / 17)


TEXTS = st.lists(st.sampled_from([" a", " b", " cd", ".", "<p>", "<loc_1>"])).map("".join)


@given(TEXTS, TEXTS)
def test_the_changes_turn_one_text_into_the_other(text, other):
    pieces, others = split_words(text), split_words(other)
    assert "".join(pieces) == text
    for own, theirs in reversed(changes(text, other)):
        pieces[own.start : own.stop] = others[theirs.start : theirs.stop]
    assert [one for one in pieces if "<" not in one] == [one for one in others if "<" not in one]
