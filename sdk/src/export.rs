//! What the code that `#[step]` writes calls.

use std::marker::PhantomData;

use schemars::generate::{Contract, SchemaSettings};
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Error;
use crate::bindings::Failure;

pub type Outcome = Result<String, Failure>;

pub fn run<In: DeserializeOwned, Out: Serialize, E: Into<Error>>(
    step: impl FnOnce(In) -> Result<Out, E>,
    input: &str,
) -> Outcome {
    let input = serde_json::from_str(input).map_err(|cause| Error::permanent("input-invalid", cause))?;
    let output = step(input).map_err(Into::into)?;
    Ok(serde_json::to_string(&output).map_err(|cause| Error::permanent("output-invalid", cause))?)
}

/// A macro cannot see inside types, so `stepwell build` runs the step once to ask for their schemas.
pub fn is_asked_to_describe(input: &str) -> bool {
    input == "null" && std::env::var_os("STEPWELL_DESCRIBE").is_some()
}

pub fn describe(manifest: &str, input: Option<Schema>, output: Option<Schema>) -> Outcome {
    let mut manifest: Map<String, Value> = serde_json::from_str(manifest).map_err(Error::from)?;
    for (part, schema) in [("input", input), ("output", output)] {
        if let Some(schema) = schema {
            manifest.entry(part).or_insert(schema.into());
        }
    }
    Ok(Value::from(manifest).to_string())
}

pub struct Type<T>(Contract, PhantomData<T>);

pub fn types<In, Out, E>(_: impl FnOnce(In) -> Result<Out, E>) -> (Type<In>, Type<Out>) {
    (Type(Contract::Deserialize, PhantomData), Type(Contract::Serialize, PhantomData))
}

/// `(&ty).schema()` finds this trait if it applies, since [`WithoutSchema`] needs one more reference.
pub trait WithSchema {
    fn schema(&self) -> Option<Schema>;
}

impl<T: JsonSchema> WithSchema for Type<T> {
    fn schema(&self) -> Option<Schema> {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.contract = self.0.clone();
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        Some(settings.into_generator().into_root_schema_for::<T>())
    }
}

pub trait WithoutSchema {
    fn schema(&self) -> Option<Schema> {
        None
    }
}

impl<T> WithoutSchema for &Type<T> {}
