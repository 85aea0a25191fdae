//! Sends one HTTP request.

mod input;
mod output;

use stepwell_sdk::Error;

use input::Input;
use output::Output;

#[stepwell_sdk::step]
fn send(input: Input) -> Result<Output, Error> {
    let response = input.request()?.send()?;
    let status = response.status;
    if status < 400 || input.accept_status.contains(&status) {
        return Ok(response.into());
    }
    response
        .success()
        .map(Output::from)
        .map_err(|error| Error { retry: error.retry || status == 425, ..error })
}
