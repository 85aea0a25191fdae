"""Python values as JSON."""

import dataclasses
import json
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case Enum():
            return value.value
        case datetime() | date() | time():
            return value.isoformat()
        case Decimal() | UUID() | PurePath():
            return str(value)
        case set() | frozenset():
            return list(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


to_json = json.JSONEncoder(default=_plain, allow_nan=False, separators=(",", ":")).encode
