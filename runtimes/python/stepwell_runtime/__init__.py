"""Fits CPython to a step. This runs once, while a component is built; each step starts from the snapshot."""

import gc
import io
import sys

from . import concurrency, library, packages, web, zones


def prepare() -> None:
    concurrency.install()
    web.install()
    library.load()
    zones.install()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)


def seal() -> None:
    """Call this last."""
    packages.adapt()
    library.close()
    # A collection writes to every object that it visits, and each page written is copied in every step.
    gc.collect()
    gc.freeze()
