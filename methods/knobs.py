"""A method's settings: declared as dataclass fields, listed for forms, and checked when set."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from prunescope.errors import InputError, unknown
from prunescope.methods.base import Method
from prunescope.record import KnobValue

_T = TypeVar("_T", bool, int, float, str)


@dataclass(frozen=True)
class Knob:
    name: str
    default: KnobValue
    help: str
    low: float | None = None
    high: float | None = None

    @property
    def expects(self) -> str:
        if isinstance(self.default, bool):
            return "true or false"
        if isinstance(self.default, str):
            return "text"
        noun = "a whole number" if isinstance(self.default, int) else "a number"
        return f"{noun} from {self.low} to {self.high}"

    def parse(self, given: object) -> KnobValue:
        """``given``, which may be text, as a value of this knob's type and within its range."""
        try:
            value: Any = TypeAdapter(type(self.default)).validate_python(given)
        except ValidationError:
            pass
        else:
            if self.low is None or self.low <= value <= self.high:
                return value  # type: ignore[no-any-return]
        raise InputError(f"The knob {self.name} takes {self.expects}, not {given!r}.")


def knob(default: _T, help: str, within: tuple[float, float] | None = None) -> _T:
    """Declare a method's field. Numbers give the range that they may take."""
    return dataclasses.field(default=default, metadata={"help": help, "within": within})


def layer_knob(default: int) -> int:
    return knob(default, "The first language-model layer that sees only the kept tokens.", (0, 80))


def knobs_of(method: type[Method]) -> list[Knob]:
    return [
        Knob(field.name, field.default, field.metadata["help"], *(field.metadata["within"] or ()))  # type: ignore[arg-type]
        for field in dataclasses.fields(method)
    ]


def configure(method: type[Method], settings: Mapping[str, object]) -> Method:
    """An instance of ``method`` with ``settings`` in place of the defaults that they name."""
    knobs = {found.name: found for found in knobs_of(method)}
    for name in settings.keys() - knobs.keys():
        if not knobs:
            raise InputError(f"The method {method.name} has no knobs, so {name!r} cannot be set.")
        raise unknown(f"{method.name} knob", name, knobs)
    return method(**{name: knobs[name].parse(value) for name, value in settings.items()})
