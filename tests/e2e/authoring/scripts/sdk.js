import { metric, previousError, progress, StepError, tools } from "stepwell";

export function main() {
  const previous = previousError();
  if (!previous) throw StepError.retryable("not-yet", "try again");
  progress(0.5, "shouting");
  const said = tools.call("shout", undefined, previous.code).text;
  metric("letters", said.length);
  try {
    tools.call("other");
  } catch (error) {
    return { said, other: error.code };
  }
}
