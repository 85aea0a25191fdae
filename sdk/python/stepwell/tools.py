"""Native programs that the operator registered. A call is an effect."""

from dataclasses import dataclass

from componentize_py_types import Err
from wit_world.imports import tools

from ._errors import StepError


@dataclass(frozen=True)
class Reply:
    """What a tool left when it exited."""

    exit_code: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        """Stdout, as UTF-8."""
        return self.stdout.decode()


def call(name: str, argument: str | None = None, stdin: bytes | str = b"") -> Reply:
    """Runs a tool, with at most one argument after its fixed ones.

    Raises `tool-denied` (permanent) if the step has no grant for it, and `tool-refused` (retryable) if it did
    not start. An exit code other than 0 is not an error.
    """
    data = stdin.encode() if isinstance(stdin, str) else bytes(stdin)
    try:
        reply = tools.call(str(name), None if argument is None else str(argument), data)
    except Err as error:
        denied = isinstance(error.value, tools.CallError_Denied)
        code = "tool-denied" if denied else "tool-refused"
        raise StepError(code, error.value.value, retry=not denied) from None
    return Reply(reply.exit_code, reply.stdout, reply.stderr)
