"""The decorator that makes a typed function a step."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, get_type_hints, overload

from ._errors import StepError
from ._shapes import MismatchError, shape

In = TypeVar("In")
Out = TypeVar("Out")


class Step(Generic[In, Out]):
    """A function with its manifest. Calling it calls the function."""

    def __init__(self, function: Callable[[In], Out], grants: Mapping[str, object] | None = None) -> None:
        parameters = list(inspect.signature(function).parameters)
        if len(parameters) != 1:
            raise TypeError(
                f"a step takes one parameter, its input; {function.__name__} takes {len(parameters)}"
            )
        hints = get_type_hints(function)
        self._function = function
        self._grants = grants
        self._input = shape(hints.get(parameters[0], Any))
        self._output = shape(hints.get("return", Any))

    def __call__(self, value: In) -> Out:
        return self._function(value)

    def read(self, value: object) -> In:
        """Turns a JSON value into the function's input, or raises `input-invalid`."""
        try:
            typed: In = self._input.read(value, "input")
        except MismatchError as cause:
            raise StepError.permanent("input-invalid", cause) from None
        return typed

    def manifest(self) -> dict[str, object]:
        parts = {
            "description": inspect.getdoc(self._function),
            "input": self._input.schema,
            "output": self._output.schema,
            "grants": self._grants,
        }
        return {name: part for name, part in parts.items() if part}


@overload
def step(function: Callable[[In], Out], /) -> Step[In, Out]: ...
@overload
def step(*, grants: Mapping[str, object]) -> Callable[[Callable[[In], Out]], Step[In, Out]]: ...
def step(
    function: Callable[[Any], Any] | None = None, /, *, grants: Mapping[str, object] | None = None
) -> Any:
    """Makes `main` a step whose manifest comes from its docstring and type hints.

    `grants` is what the step asks for, in the shape of a plan's `grants` table. It grants nothing.
    """
    return Step(function, grants) if function else lambda function: Step(function, grants)
