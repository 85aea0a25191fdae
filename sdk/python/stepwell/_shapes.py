"""What a type hint means for JSON: a schema, and how to read a value."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Any,
    Literal,
    NamedTuple,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)
from uuid import UUID

Schema = dict[str, Any]


class MismatchError(ValueError):
    """A value does not fit its type."""


class Shape(NamedTuple):
    schema: Schema
    # Takes a JSON value, and the path to it for errors.
    read: Callable[[Any, str], Any]


_SCALARS: dict[object, tuple[str, tuple[type, ...]]] = {
    NoneType: ("null", (NoneType,)),
    bool: ("boolean", (bool,)),
    int: ("integer", (int,)),
    float: ("number", (int, float)),
    str: ("string", (str,)),
}
_TEXTS: dict[object, Callable[[str], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
    Path: Path,
}
_ANYTHING = Shape({}, lambda value, _: value)


@cache
def shape(hint: Any, within: tuple[object, ...] = ()) -> Shape:
    """Raises `TypeError` for a hint that JSON cannot carry."""
    if hint is Any or hint is object:
        return _ANYTHING
    if hint in within:
        # The schema stops where a type recurs. Reading goes on.
        return Shape({}, lambda value, at: shape(hint).read(value, at))
    within = (*within, hint)
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if isinstance(hint, TypeAliasType):
        return shape(hint.__value__, within)
    if hint is None or hint in _SCALARS:
        return _scalar(*_SCALARS[hint or NoneType])
    if hint in _TEXTS:
        return _text(hint.__name__, _TEXTS[hint])
    if kind is Literal:
        return _choice([(value, value) for value in arguments])
    if kind is Union or kind is UnionType:
        return _union([shape(argument, within) for argument in arguments])
    if kind is tuple and arguments and arguments[-1] is not ...:
        return _tuple([shape(argument, within) for argument in arguments])
    if kind in (list, Sequence, tuple, set, frozenset):
        return _list(list if kind is Sequence else kind, shape(arguments[0] if arguments else Any, within))
    if kind in (dict, Mapping) and arguments[:1] in ((), (str,)):
        return _table(shape(arguments[1] if arguments else Any, within))
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _choice([(member.value, member) for member in hint])
    if is_typeddict(hint) or dataclasses.is_dataclass(hint):
        return _record(hint, within)
    raise TypeError(f"{hint!r} has no JSON form; use a dataclass, a TypedDict, a built-in type or Any")


def _expect(fits: bool, value: object, at: str, wanted: str) -> None:
    if not fits:
        raise MismatchError(f"{at} must be {wanted}, and is {value!r:.100}")


def _scalar(name: str, types: tuple[type, ...]) -> Shape:
    def read(value: Any, at: str) -> Any:
        _expect(type(value) in types, value, at, f"of type {name}")
        return value

    return Shape({"type": name}, read)


def _text(name: str, parse: Callable[[str], object]) -> Shape:
    def read(value: Any, at: str) -> object:
        _expect(isinstance(value, str), value, at, f"a {name} in a string")
        try:
            return parse(value)
        except (ValueError, ArithmeticError):
            raise MismatchError(f"{at} must be a {name}, and is {value!r:.100}") from None

    return Shape({"type": "string"}, read)


def _choice(choices: list[tuple[object, object]]) -> Shape:
    values = [value for value, _ in choices]

    def read(value: Any, at: str) -> object:
        _expect(value in values, value, at, f"one of {values}")
        return choices[values.index(value)][1]

    return Shape({"enum": values}, read)


def _union(shapes: list[Shape]) -> Shape:
    def read(value: Any, at: str) -> Any:
        reasons = []
        for option in shapes:
            try:
                return option.read(value, at)
            except MismatchError as reason:
                reasons.append(str(reason))
        raise MismatchError("; or ".join(reasons))

    return Shape({"anyOf": [option.schema for option in shapes]}, read)


def _tuple(shapes: list[Shape]) -> Shape:
    size = len(shapes)

    def read(value: Any, at: str) -> tuple[Any, ...]:
        _expect(isinstance(value, list) and len(value) == size, value, at, f"a list of {size}")
        return tuple(item.read(value[index], f"{at}[{index}]") for index, item in enumerate(shapes))

    items = [item.schema for item in shapes]
    return Shape({"type": "array", "prefixItems": items, "minItems": size, "maxItems": size}, read)


def _list(collect: Callable[[Any], object], item: Shape) -> Shape:
    def read(value: Any, at: str) -> object:
        _expect(isinstance(value, list), value, at, "a list")
        return collect(item.read(one, f"{at}[{index}]") for index, one in enumerate(value))

    return Shape({"type": "array", "items": item.schema}, read)


def _table(item: Shape) -> Shape:
    def read(value: Any, at: str) -> dict[str, Any]:
        _expect(isinstance(value, dict), value, at, "an object")
        return {key: item.read(one, f"{at}.{key}") for key, one in value.items()}

    return Shape({"type": "object", "additionalProperties": item.schema}, read)


def _record(record: Any, within: tuple[object, ...]) -> Shape:
    hints = get_type_hints(record)
    if is_typeddict(record):
        names = list(hints)
        required = [name for name in names if name in record.__required_keys__]
    else:
        given = [field for field in dataclasses.fields(record) if field.init]
        names = [field.name for field in given]
        required = [f.name for f in given if f.default is f.default_factory is dataclasses.MISSING]
    fields = {name: shape(hints[name], within) for name in names}

    def read(value: Any, at: str) -> object:
        _expect(isinstance(value, dict), value, at, "an object")
        if missing := [name for name in required if name not in value]:
            raise MismatchError(f"{at}.{missing[0]} is missing")
        return record(**{key: fields[key].read(value[key], f"{at}.{key}") for key in fields if key in value})

    properties = {name: field.schema for name, field in fields.items()}
    return Shape({"type": "object", "properties": properties, "required": required}, read)
