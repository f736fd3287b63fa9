"""The gradient of an unpruned answer to a keep-gate on each visual token.

A gate scales the attention from all text after the input to one token, in every layer that has
attention. Visual rows never see that text, so only the text runs with gradients.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from prunescope.core.errors import InputError
from prunescope.engine import Execution
from prunescope.engine.cache import Key, PrefillKey
from prunescope.engine.decoding import Continuation
from prunescope.models.caches import Past


@dataclass(frozen=True)
class _GradientKey(Key):
    prefill: PrefillKey
    ids: tuple[int, ...]
    places: tuple[int, ...]


class Gradients:
    """Gradients of an answer to its tokens' gates. It holds a graph, so let go of it when done."""

    def __init__(self, run: Execution) -> None:
        assert not run.cuts
        if any(weight.is_inference() for weight in run.family.language.module.parameters()):
            raise InputError(
                "This needs gradients, and the model was loaded under torch.inference_mode(). "
                "Load it outside of that."
            )
        self._run, self._ids = run, run.answer().ids

    def of(self, places: Sequence[int]) -> Tensor:
        """N: of the log-probability of the tokens at ``places``, up to a positive factor.

        It is shared with the cache, so never change it.
        """
        key = _GradientKey(self._run.key, tuple(self._ids), tuple(places))
        return self._run.context.cached(key, lambda: self._gradient(places))

    def _gradient(self, places: Sequence[int]) -> Tensor:
        log_gates, log_odds = self._graph
        with self._recording():
            # By way of the log-odds, as the log-probability of a sure token rounds to a flat 0.
            log_odds = log_odds[list(places)]
            doubt = logsigmoid(-log_odds.detach()).softmax(dim=0)
            [gradient] = torch.autograd.grad(log_odds, log_gates, doubt, retain_graph=True)
        if not gradient.isfinite().all():
            raise InputError("The model's gradients overflowed. Try the dtype float32.")
        return gradient

    @cached_property
    def _graph(self) -> tuple[Tensor, Tensor]:
        """The logarithms of the N gates, and the log-odds of each of the answer's tokens."""
        prompt, ids = self._run.prompt, self._ids
        length = int(self._run.family.placeholder_rows(prompt.ids)[-1]) + 1
        past, text = self._past_of(length), [*prompt.ids[length:].tolist(), *ids[:-1]]
        with self._recording():
            log_gates = torch.zeros(len(prompt.visual), requires_grad=True)
            bias = torch.zeros(length + len(text)).index_copy(0, prompt.visual.clone(), log_gates)
            continuation = Continuation(self._run.family, [past])
            for layer in continuation.cache.layers:
                # A recurrent layer would overwrite the state that the backward pass needs.
                layer.update_recurrent_state = lambda state, *_, **__: state
            logits = continuation.feed([text], bias)[0, -len(ids) :]
            chosen = torch.tensor(ids, device=logits.device)[:, None]
            others = logits.scatter(1, chosen, -torch.inf).logsumexp(dim=1)
            return log_gates, logits.gather(1, chosen)[:, 0] - others

    def _past_of(self, length: int) -> Past:
        """The cache of the prompt's first rows."""
        prompt, whole = self._run.prompt, self._run.prefilled().past
        later = len(prompt.ids) - length
        if past := whole.without_last(later):
            return past
        # A recurrent state or a full window cannot be rolled back, so those rows are read again.
        shorter = replace(prompt, ids=prompt.ids[:length], rows=prompt.rows[:length], masks=())
        return replace(shorter.prefilled(None).past, following=whole.following - later)

    @contextmanager
    def _recording(self) -> Iterator[None]:
        with self._run.context.step("decode"), torch.inference_mode(False), torch.enable_grad():
            yield
