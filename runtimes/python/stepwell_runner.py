"""The module `python`: it runs the script that a plan gives."""

import importlib
import linecache
import sys
from types import ModuleType

import wit_world
from wit_world.imports import script

import stepwell_runtime
from stepwell import StepError
from stepwell_runtime.execution import execute

_FILE = "script.py"


def _load() -> ModuleType:
    source = script.source()
    linecache.cache[_FILE] = (len(source), None, source.splitlines(keepends=True), _FILE)
    # It is not `__main__`: a block that a script keeps for the command line must not run `main` twice.
    module = sys.modules["script"] = ModuleType("script")
    module.__file__ = _FILE
    exec(compile(source, _FILE, "exec"), module.__dict__)
    if not callable(getattr(module, "main", None)):
        raise StepError.permanent("script-invalid", "the script must define `def main(input)`")
    return module


class WitWorld(wit_world.WitWorld):
    def run(self, input: str) -> str:
        return execute(lambda: _load().main, input)


stepwell_runtime.prepare()
importlib.import_module("requests")
stepwell_runtime.seal()
