"""What a step can learn about its attempt, and tell about its work."""

from wit_world.imports import context

from ._errors import StepError

# The bindings trap on a value of another type, so every argument is converted first.


def previous_error() -> StepError | None:
    """Why the attempt before this one failed.

    Until the step's last recorded effect has been replayed, this answers as it did when that effect was made.
    """
    failure = context.previous_error()
    return None if failure is None else StepError(failure.code, failure.message, retry=failure.retry)


def progress(fraction: float, message: str = "") -> None:
    """Says how far the work has come, from 0 to 1."""
    context.progress(float(fraction), str(message))


def metric(name: str, value: float) -> None:
    """Reports a number. The last value under a name is kept with the step's result."""
    context.metric(str(name), float(value))
