"""Write Stepwell steps in Python."""

from . import http, tools
from ._context import metric, previous_error, progress
from ._errors import StepError
from ._step import Step, step

__all__ = ["Step", "StepError", "http", "metric", "previous_error", "progress", "step", "tools"]
