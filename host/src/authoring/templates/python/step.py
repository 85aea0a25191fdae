from dataclasses import dataclass

from stepwell import StepError, step


@dataclass
class Input:
    text: str


@dataclass
class Output:
    words: int


@step
def main(input: Input) -> Output:
    """Counts the words of a text."""
    words = len(input.text.split())
    if words == 0:
        raise StepError.permanent("blank", "the text has no words")
    return Output(words)
