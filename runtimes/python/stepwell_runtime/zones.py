"""Time zones for `zoneinfo`. A step has no system database, so the snapshot holds one."""

import importlib
import io
import zoneinfo
from importlib import resources


def install() -> None:
    package = resources.files("tzdata")
    names = package.joinpath("zones").read_text().split()
    data = {name: package.joinpath("zoneinfo", name).read_bytes() for name in names}

    def load(key: str) -> io.BytesIO:
        if key not in data:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(data[key])

    zoneinfo.reset_tzpath([])
    vars(importlib.import_module("zoneinfo._common"))["load_tzdata"] = load
    vars(zoneinfo)["available_timezones"] = lambda: set(data)
