"""Hooks around the calls of stock modules. No class is changed.

A hook stands in for one module's ``forward``, as accelerate's do, because torch's own hooks can
neither skip a call nor wrap it. Which hook runs depends on the thread, so runs can share a model.
"""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import update_wrapper
from typing import Any

Arguments = dict[str, Any]
Hook = Callable[[Callable[..., Any], Any, Arguments], Any]
"""Given the stock ``forward``, its first argument, and the others by name."""

_ATTENTION = "prunescope"
_hooks: ContextVar[Mapping[object, Hook] | None] = ContextVar("hooks", default=None)


@contextmanager
def hooked(hooks: Mapping[Any, Hook]) -> Iterator[None]:
    """Run these hooks, and no others, on attached modules in this thread."""
    token = _hooks.set(hooks)
    try:
        yield
    finally:
        _hooks.reset(token)


class Dispatch:
    """Stands in for one method of a module, and gives each call to the hook that applies."""

    def __init__(self, stock: Callable[..., Any], key: object, default: Hook | None) -> None:
        update_wrapper(self, stock)
        self._stock, self._key, self.default = stock, key, default
        self._names = list(inspect.signature(stock).parameters)

    def __call__(self, *given: Any, **named: Any) -> Any:
        hooks = _hooks.get()
        if not (hook := self.default if hooks is None else hooks.get(self._key)):
            return self._stock(*given, **named)
        arguments = dict(zip(self._names, given, strict=False)) | named
        return hook(self._stock, arguments.pop(self._names[0], None), arguments)

    def __deepcopy__(self, memo: dict[int, Any]) -> Callable[..., Any]:
        """A copy of the model, such as a trainer's reference, gets its own stock method."""
        return copy.deepcopy(self._stock, memo)


def attach(
    stack: ExitStack, module: Any, default: Hook | None = None, method: str = "forward"
) -> None:
    """Let ``module`` be hooked until ``stack`` closes. ``default`` runs outside of `hooked`."""
    dispatch = Dispatch(getattr(module, method), module if method == "forward" else method, default)
    stack.enter_context(replaced(module, method, dispatch))
    stack.callback(setattr, dispatch, "default", None)  # Trainer and pipelines can keep it


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give one object's attribute another value for a while."""
    own = vars(owner)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        own.pop(name, None)
        own.update(before)


@contextmanager
def attending_with(attention: Any, function: Callable[..., Any]) -> Iterator[None]:
    """Have one module call ``function`` for its attention, whatever it was loaded with.

    As in transformers' `AttentionInterface`, it gets the module, and the queries, keys, values and
    mask after the rotary embedding.
    """
    # Here, as importing it takes seconds, which the page should not wait for.
    from transformers import AttentionInterface

    AttentionInterface.register(_ATTENTION, _attend)
    config = copy.copy(attention.config)
    config._attn_implementation = _ATTENTION
    with replaced(attention, "config", config), replaced(attention, _ATTENTION, function):
        yield


def _attend(module: Any, *given: Any, **named: Any) -> Any:
    return vars(module)[_ATTENTION](module, *given, **named)
