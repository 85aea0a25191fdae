import { StepError } from "./error.ts";

const EXCERPT = 512;

/** Throws an error such as `http-404` unless the status is 2xx. 408, 429 and 5xx are retryable. */
export async function success(pending: Response | Promise<Response>): Promise<Response> {
  const response = await pending;
  if (response.ok) return response;
  const { status } = response;
  const message = `the server answered ${status}: ${(await response.text()).slice(0, EXCERPT)}`;
  throw new StepError(`http-${status}`, message, {
    retry: status === 408 || status === 429 || status >= 500,
  });
}
