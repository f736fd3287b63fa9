"""MPM: merge every pair of tokens that are each other's nearest neighbour."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.errors import InputError
from prunescope.methods.base import EncoderReduction, Method, Signals, working_precision
from prunescope.selection import MergeStages, Selection


def merge_pairs(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """One round of MPM: N x D tokens -> the merged tokens, and N indices into them.

    A mutual pair becomes its mean, in the place of its lower index. Other tokens pass unchanged.
    """
    tokens = torch.as_tensor(tokens)
    return _merge(tokens, *_mutual_pairs(tokens))


@dataclass(frozen=True)
class EncoderMpm(EncoderReduction):
    """MPM as published: between the encoder's blocks, with no budget."""

    name = "mpm"
    title = "MPM"

    blocks: tuple[int, ...] = (2, 5)

    @classmethod
    def parse(cls, argument: str | None) -> "EncoderMpm":
        if argument is None:
            return cls()
        numbers = [part.strip() for part in argument.split(",")]
        if not all(number.isdecimal() for number in numbers):
            raise InputError(
                f"Bad encoder blocks {argument!r}: list the blocks to merge before, as in mpm:2,5."
            )
        return cls(tuple(sorted({int(number) for number in numbers})))

    @property
    def spec(self) -> str:
        return f"{self.name}:{','.join(map(str, self.blocks))}"

    @property
    def merge_blocks(self) -> tuple[int, ...]:
        return self.blocks

    def merge(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        return merge_pairs(patches)


@dataclass(frozen=True)
class TokenMpm(Method):
    name = "mpm"
    title = "MPM (our extension)"
    summary = "Merges mutual nearest neighbours, round after round, until the budget is met."
    source = "Our extension: the paper merges only inside the vision encoder, with no budget."
    paper = "https://arxiv.org/abs/2604.05718"
    reads = ("tokens",)

    def select(self, signals: Signals, keep: int) -> Selection:
        tokens = signals["tokens"]
        survivors = torch.arange(len(tokens), device=tokens.device)
        group = survivors.clone()
        weights = tokens.new_ones(len(tokens))
        stages = []
        while (excess := len(tokens) - keep) > 0:
            lower, higher = (side[:excess] for side in _mutual_pairs(tokens))
            weights[torch.isin(group, torch.cat([lower, higher]))] /= 2
            survivors = survivors[_staying(len(tokens), higher)]
            tokens, index = _merge(tokens, lower, higher)
            group = index[group]
            stages.append(survivors[group].tolist())
        return Selection(
            survivors.tolist(),
            survivors[group].tolist(),
            weights.tolist(),
            annotations=(MergeStages(stages),),
        )


def _mutual_pairs(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The lower and the higher index of each mutual pair, the most similar pair first."""
    ids = torch.arange(len(tokens), device=tokens.device)
    if len(tokens) < 2:
        return ids[:0], ids[:0]
    unit = normalize(working_precision(tokens), dim=1)
    cosine = unit @ unit.T
    # Rounding can make the product lopsided. Only a symmetric one is sure to hold a mutual pair.
    cosine = torch.maximum(cosine, cosine.T).fill_diagonal_(-torch.inf)
    similarity, nearest = cosine.max(dim=1)
    lower = ids[(nearest[nearest] == ids) & (ids < nearest)]
    lower = lower[similarity[lower].argsort(descending=True, stable=True)]
    return lower, nearest[lower]


def _merge(tokens: Tensor, lower: Tensor, higher: Tensor) -> tuple[Tensor, Tensor]:
    staying = _staying(len(tokens), higher)
    index = staying.cumsum(dim=0) - 1
    index[higher] = index[lower]
    merged = tokens[staying]
    merged[index[lower]] = (tokens[lower] + tokens[higher]) / 2
    return merged, index


def _staying(count: int, absorbed: Tensor) -> Tensor:
    return torch.ones(count, dtype=torch.bool, device=absorbed.device).index_fill(0, absorbed, 0)
