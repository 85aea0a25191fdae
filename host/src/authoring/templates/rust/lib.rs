use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell_sdk::{Error, step};

#[derive(Deserialize, JsonSchema)]
struct Input {
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    words: usize,
}

/// Counts the words of a text.
#[step]
fn count(input: Input) -> Result<Output, Error> {
    match input.text.split_whitespace().count() {
        0 => Err(Error::permanent("blank", "the text has no words")),
        words => Ok(Output { words }),
    }
}
