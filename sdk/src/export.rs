//! Turns a typed function into the `run` export.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::bindings::Failure;

/// Exports a `fn(In) -> Result<Out, Error>` as this component's step. Use it once in a crate.
///
/// `In` is read from the step's JSON input, and `Out` becomes its JSON output. An input that does
/// not fit `In` fails the step with the code `input-invalid`, and is not retried.
#[macro_export]
macro_rules! step {
    ($function:path) => {
        const _: () = {
            struct StepwellExport;

            impl $crate::bindings::Guest for StepwellExport {
                fn run(
                    input: ::std::string::String,
                ) -> ::std::result::Result<::std::string::String, $crate::bindings::Failure> {
                    $crate::__run($function, &input)
                }
            }

            // The export's symbol names are not valid for native linkers.
            #[cfg(target_family = "wasm")]
    $crate::bindings::__export_step!(StepwellExport with_types_in $crate::bindings);
        };
    };
}

pub fn run<In: DeserializeOwned, Out: Serialize>(
    step: impl FnOnce(In) -> Result<Out, Error>,
    input: &str,
) -> Result<String, Failure> {
    let input = serde_json::from_str(input).map_err(|cause| Error::permanent("input-invalid", cause))?;
    Ok(serde_json::to_string(&step(input)?).map_err(|cause| Error::permanent("output-invalid", cause))?)
}
