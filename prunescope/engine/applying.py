"""The one function that turns any Selection into tensors."""

import torch
from torch import Tensor

from prunescope.selection import Selection


def apply_selection(selection: Selection, tokens: Tensor) -> Tensor:
    """N x D tokens -> the K x D that go on, with merged tokens added into their owners."""
    if selection.weights is None:
        return tokens[selection.kept]
    owner = torch.tensor(selection.owner, device=tokens.device)
    weights = torch.tensor(selection.weights, device=tokens.device)
    # A product, where a scatter would add in a different order on each run on a GPU.
    kept = torch.tensor(selection.kept, device=tokens.device)
    merging = (owner == kept[:, None]) * weights
    return (merging @ tokens.float()).to(tokens.dtype)
