import pytest

from prunescope import InputError
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.methods.framework.registry import make_method
from prunescope.methods.manual import Manual
from prunescope.methods.random import Random
from prunescope.methods.uniform import Uniform
from tests.methods.synthetic import layout_of, signals_of

SIGNALS = signals_of(layout_of("video", tiles=2, rows=8, columns=8))


def test_random_depends_on_its_seed_alone():
    other_content = signals_of(SIGNALS.layout, seed=1)
    assert Random(seed=1).select(SIGNALS, 20) == Random(seed=1).select(other_content, 20)
    assert Random(seed=1).select(SIGNALS, 20).kept != Random(seed=2).select(SIGNALS, 20).kept


def test_uniform_is_a_lattice_in_each_tile():
    lattice = [8 * row + column for row in (1, 3, 5, 7) for column in (1, 3, 5, 7)]
    assert Uniform().select(SIGNALS, 32).kept == lattice + [64 + token for token in lattice]


def test_uniform_does_not_collapse_to_one_column():
    assert len({token % 8 for token in Uniform().select(SIGNALS, 16).kept}) >= 3


@pytest.mark.parametrize("text", ["1-3,9", " 9 3 2 1 ", "[1, 2, 3, 9]", "1 – 3; 9; 2,\r\n"])
def test_manual_reads_a_list_as_people_type_it(text):
    assert Manual(text).select(SIGNALS, 4).kept == [1, 2, 3, 9]


@pytest.mark.parametrize(
    ("text", "cause"), [("3-1", "Bad token"), ("x", "Bad"), ("128", "0 to 127")]
)
def test_manual_refuses_a_bad_list(text, cause):
    with pytest.raises(InputError, match=cause):
        Manual(text).fixed_count(128)


def test_knobs_are_parsed_from_text():
    carve = make_method("CARVE", {"backfill": "no", "fold_neighbours": "2", "slice_share": "1"})
    assert carve.backfill is False
    assert carve.fold_neighbours == 2
    assert carve.slice_share == 1.0


@pytest.mark.parametrize(
    ("method", "knobs", "cause"),
    [
        ("dvie", {}, "Did you mean 'dive'"),
        ("dive", {"lyer": 1}, "Did you mean 'layer'"),
        ("dive", {"layer": 1.5}, "a whole number from 0"),
        ("dive", {"update_rate": "nan"}, "a number from 0 to 1"),
        ("carve", {"backfill": "perhaps"}, "true or false"),
        ("mpm", {"layer": 1}, "has no knobs"),
    ],
)
def test_a_bad_method_or_knob_is_named(method, knobs, cause):
    with pytest.raises(InputError, match=cause):
        make_method(method, knobs)


def test_encoder_specs():
    assert make_encoder("mpm").spec == make_encoder(" MPM:5, 2").spec == "mpm:2,5"
    assert not make_encoder("none")
    assert make_encoder("skip:9,4 + tome").spec == "tome:40+skip:4,9"
    for bad in ("skip", "tome:0", "mpm+tome", "mpm:", "mpm:-1", "mpm:two", "other"):
        with pytest.raises(InputError, match="encoder"):
            make_encoder(bad)
