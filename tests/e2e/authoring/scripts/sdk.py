import stepwell
from stepwell import StepError, tools


def main(input):
    previous = stepwell.previous_error()
    if previous is None:
        raise StepError.retryable("not-yet", "try again")
    stepwell.progress(0.5, "shouting")
    said = tools.call("shout", stdin=previous.code).text
    stepwell.metric("letters", len(said))
    try:
        tools.call("other")
    except StepError as error:
        return {"said": said, "other": error.code}
