"""The entry of a project: it runs `main` of `step.py`. All but `run` happens while the project is built."""

import importlib
import json
import linecache
import sys
from pathlib import Path

import wit_world

import stepwell_runtime
from stepwell import Step
from stepwell_runtime.execution import execute

sys.dont_write_bytecode = True
stepwell_runtime.prepare()

_main = getattr(importlib.import_module("step"), "main", None)
if not callable(_main):
    raise SystemError("step.py must define `def main(input)`")
_step = _main if isinstance(_main, Step) else Step(_main)
Path(__file__).with_name("manifest.json").write_text(json.dumps(_step.manifest()))

# A step has no source files. Tracebacks read this cache, where an entry with no time never expires.
_folder = Path(sys.modules["step"].__file__ or "").parent
for _module in list(sys.modules.values()):
    _file = getattr(_module, "__file__", None)
    if _file and Path(_file).is_relative_to(_folder):
        linecache.cache[_file] = (0, None, linecache.getlines(_file), _file)


class WitWorld(wit_world.WitWorld):
    def run(self, input: str) -> str:
        return execute(lambda: _step, input)


stepwell_runtime.seal()
