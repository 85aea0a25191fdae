"""A step's own errors."""


class StepError(Exception):
    """Why a step did not succeed, and whether to try it again.

    `code` is a short, stable name, such as `card-declined`. The run reports it as `step_code`.
    """

    def __init__(self, code: str, message: object = "", *, retry: bool = False) -> None:
        super().__init__(code, str(message))
        self.code = code
        self.message = str(message)
        self.retry = retry

    @classmethod
    def retryable(cls, code: str, message: object = "") -> "StepError":
        """An error after which the step runs again, while it has attempts left."""
        return cls(code, message, retry=True)

    @classmethod
    def permanent(cls, code: str, message: object = "") -> "StepError":
        """An error that fails the step at once."""
        return cls(code, message, retry=False)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
