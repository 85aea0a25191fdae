"""A wall clock that a test can move under running processes, through libfaketime."""

import platform
import time
from datetime import datetime
from pathlib import Path

import pytest


class Clock:
    """Every process of the home that starts from now on reads it. Their monotonic clock stays real."""

    def __init__(self, home, moment=None):
        if home.on_postgres:
            pytest.skip("the time is the database's, which no test can move")
        self.file = home.folder / "clock"
        self.offset = 0
        self.set(moment) if moment else self.advance(0)
        home.env |= {
            "LD_PRELOAD": library(),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def set(self, moment):
        """It goes on ticking from there."""
        self.advance(int(datetime.fromisoformat(moment).timestamp() - time.time()) + 1 - self.offset)

    def advance(self, seconds):
        self.offset += seconds
        draft = self.file.with_suffix(".draft")
        draft.write_text(f"{self.offset:+}\n")
        draft.rename(self.file)


def library():
    folders = [f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"]
    found = [path for folder in folders if (path := Path(folder, "faketime/libfaketimeMT.so.1")).exists()]
    assert found, "libfaketime is missing; `scripts/setup --tests` installs it"
    return str(found[0])
