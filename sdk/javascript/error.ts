/** Why a step did not succeed, and whether to try it again. */
export class StepError extends Error {
  override readonly name = "StepError";
  /** A short, stable name, such as `card-declined`. The run reports it as `step_code`. */
  readonly code: string;
  /** Whether another attempt could end differently. */
  readonly retry: boolean;

  constructor(code: string, message = "", options: { retry?: boolean } = {}) {
    super(message);
    this.code = code;
    this.retry = options.retry ?? false;
  }

  /** An error after which the step runs again, while it has attempts left. */
  static retryable(code: string, message = ""): StepError {
    return new StepError(code, message, { retry: true });
  }

  /** An error that fails the step at once. */
  static permanent(code: string, message = ""): StepError {
    return new StepError(code, message, { retry: false });
  }
}
