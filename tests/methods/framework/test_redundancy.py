import pytest
import torch

from prunescope.methods.framework.similarity import redundancy_curve


def test_redundancy_is_the_mean_highest_cosine_at_each_budget(monkeypatch):
    monkeypatch.setattr("prunescope.methods.framework.similarity._ROWS_AT_ONCE", 4)
    picks = torch.randn(10, 3, generator=torch.manual_seed(0))
    cosine = torch.cosine_similarity(picks[:, None], picks, dim=2).fill_diagonal_(-1)
    expected = [float(cosine[:k, :k].max(dim=1).values.mean()) for k in range(2, 11)]
    assert redundancy_curve(picks) == pytest.approx([0, *expected], abs=1e-6)
