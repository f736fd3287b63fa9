import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prunescope.core.selection import MergeStages
from prunescope.methods.framework.selection import apply_selection
from prunescope.methods.mpm import TokenMpm, merge_pairs
from tests.methods.synthetic import layout_of, signals_of


def brute_force_pairs(tokens):
    """Mutual nearest neighbours, the most similar pair first."""

    def cosine(i, j):
        return float(tokens[i] @ tokens[j] / (tokens[i].norm() * tokens[j].norm()))

    ids = range(len(tokens))
    nearest = [max((j for j in ids if j != i), key=lambda j: cosine(i, j), default=i) for i in ids]
    pairs = [(i, j) for i in ids for j in ids if i < j and nearest[i] == j and nearest[j] == i]
    return sorted(pairs, key=lambda pair: -cosine(*pair))


def merge_by_hand(tokens, groups, pairs):
    tokens, groups = list(tokens), list(groups)
    for i, j in pairs:
        tokens[i], groups[i], groups[j] = (tokens[i] + tokens[j]) / 2, groups[i] + groups[j], None
    left = [i for i, group in enumerate(groups) if group]
    return torch.stack([tokens[i] for i in left]), [groups[i] for i in left]


@given(st.integers(0, 999), st.integers(1, 24))
def test_one_round_equals_a_brute_force_search(seed, count):
    tokens = torch.randn(count, 5, dtype=torch.float64, generator=torch.manual_seed(seed))
    expected, groups = merge_by_hand(tokens, [[i] for i in range(count)], brute_force_pairs(tokens))
    merged, index = merge_pairs(tokens)
    assert merged.equal(expected)
    assert [(index == row).nonzero()[:, 0].tolist() for row in range(len(merged))] == groups
    assert count == 1 or count / 2 <= len(merged) < count


def test_ties_go_to_the_lowest_index():
    merged, index = merge_pairs(torch.tensor([[1.0, 0], [2, 0], [4, 0], [8, 0]]))
    assert index.tolist() == [0, 0, 1, 2]
    assert merged[:, 0].tolist() == [1.5, 4, 8]


@pytest.mark.parametrize("keep", [1, 7, 20, 23])
def test_the_token_method_repeats_rounds_down_to_the_budget(keep):
    signals = signals_of(layout_of("video", tiles=2, rows=3, columns=4))
    tokens, groups, rounds = signals["tokens"], [[i] for i in range(24)], 0
    while len(tokens) > keep:
        pairs = brute_force_pairs(tokens)[: len(tokens) - keep]
        (tokens, groups), rounds = merge_by_hand(tokens, groups, pairs), rounds + 1

    selection = TokenMpm().select(signals, keep)
    assert selection.owner == [next(min(g) for g in groups if t in g) for t in range(24)]
    torch.testing.assert_close(
        apply_selection(selection, signals["tokens"].float()), tokens.float()
    )
    stages = selection.annotation(MergeStages).owners
    assert len(stages) == rounds
    assert stages[-1] == selection.owner
