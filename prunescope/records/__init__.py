"""The stored formats, each with its version."""

from typing import Annotated, TypeVar

from pydantic import Field

_T = TypeVar("_T")
Later = Annotated[_T, Field(exclude_if=lambda value: value is None)]
"""A field that the first release did not write. It is left out while it is None."""
