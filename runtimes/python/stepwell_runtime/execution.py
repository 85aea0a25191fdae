"""Calls `main`, and turns its end into an output or a failure."""

import asyncio
import json
import re
import sys
import traceback
from collections.abc import Callable
from types import CoroutineType, FunctionType
from typing import Any
from urllib.error import URLError

from componentize_py_types import Err
from wit_world.imports.stepwell_step_types import Failure

from stepwell import Step, StepError
from stepwell._values import to_json

_PLUMBING = (
    "/python/asyncio/",
    "/stepwell_runtime/",
    "/stepwell_runner.py",
    "/stepwell_project.py",
    "/stepwell/",
)
_VARIADIC = 0x04


def execute(load: Callable[[], Callable[..., Any]], text: str) -> str:
    try:
        return _write(_call(load(), json.loads(text)))
    except SystemExit as stop:
        if stop.code in (None, 0):
            return "null"
        failure = Failure("exit", f"it called sys.exit({stop.code!r})", True)
    except BaseException as error:
        failure = _explain(error)
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    # The bindings trap on a lone surrogate.
    failure.message = failure.message.encode(errors="backslashreplace").decode()
    raise Err(failure)


def _call(main: Callable[..., Any], value: object) -> object:
    if isinstance(main, Step):
        result = main(main.read(value))
    elif isinstance(main, FunctionType) and not (
        main.__code__.co_argcount or main.__code__.co_flags & _VARIADIC
    ):
        result = main()
    else:
        result = main(value)
    return asyncio.run(result) if isinstance(result, CoroutineType) else result


def _write(output: object) -> str:
    try:
        return to_json(output)
    except (TypeError, ValueError) as cause:
        raise StepError.permanent("output-invalid", cause) from None


def _explain(error: BaseException) -> Failure:
    if isinstance(error, StepError):
        return Failure(str(error.code), error.message, bool(error.retry))
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not any(part in frame.filename for part in _PLUMBING)]
    report.stack = traceback.StackSummary.from_list(frames)
    # componentize-py mounts each folder of sources under a number.
    trace = re.sub(r'(?<=File ")/\d+/', "", "".join(report.format()))
    sys.stderr.write(trace)
    # The host keeps the start of a long message, and the last frames matter most.
    message = f"{type(error).__name__}: {error!s:.1000}\n{trace[-6000:].rstrip()}"
    if isinstance(error, URLError) and isinstance(error.reason, StepError):
        return Failure(error.reason.code, message, error.reason.retry)
    if isinstance(error, SyntaxError | ImportError) and not _is_data(error):
        return Failure("script-invalid", message, False)
    return Failure("exception", message, True)


def _is_data(error: BaseException) -> bool:
    """Parsers of XML and of literals raise `SyntaxError` too."""
    return isinstance(error, SyntaxError) and error.filename != "script.py"
