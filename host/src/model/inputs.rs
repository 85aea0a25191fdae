//! A plan's typed inputs, and the values that a caller gives for them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::document::parse_json;
use super::names::{Name, did_you_mean};
use crate::error::{Code, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputType {
    String,
    #[serde(alias = "int")]
    Integer,
    #[serde(alias = "float")]
    Number,
    #[serde(alias = "bool")]
    Boolean,
    #[serde(alias = "array")]
    List,
    Object,
    /// A path on the caller's machine. The file goes into the run's workspace.
    File,
}

impl InputType {
    pub fn accept(self, value: Value) -> Result<Value, String> {
        let (fits, wanted) = match self {
            Self::String | Self::File => (value.is_string(), "a string"),
            Self::Integer if let Some(whole) = exactly_whole(&value) => return Ok(whole.into()),
            Self::Integer => (value.is_i64(), "a whole number, such as 1200"),
            // Always a double, so that an expression which works for 2.5 also works for 2.
            Self::Number if value.is_number() => return Ok(value.as_f64().into()),
            Self::Number => (false, "a number, such as 12.5"),
            Self::Boolean => (value.is_boolean(), "true or false"),
            Self::List => (value.is_array(), "a JSON list"),
            Self::Object => (value.is_object(), "a JSON object"),
        };
        if fits { Ok(value) } else { Err(format!("expected {wanted}, found {:.80}", value.to_string())) }
    }

    fn read(self, text: &str) -> Result<Value, String> {
        match self {
            Self::String | Self::File => Ok(text.into()),
            Self::List | Self::Object => {
                self.accept(parse_json(text).map_err(|cause| format!("not JSON: {cause}"))?)
            }
            _ => self.accept(parse_json(&text.to_lowercase()).unwrap_or_else(|_| text.into())),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { type = \"string\" }")]
pub struct InputSpec {
    #[serde(rename = "type")]
    pub kind: InputType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// A value for an input.
#[derive(Clone, Debug)]
pub enum Given {
    /// As typed on a command line. The input's type says how it is read.
    Text(String),
    Value(Value),
}

/// Checks what was given, and fills in the defaults.
pub fn bind(declared: &IndexMap<Name, InputSpec>, given: Vec<(String, Given)>) -> Result<Map<String, Value>> {
    let mut errors = Vec::new();
    let mut refuse = |name: &str, cause: &str, hint: Option<String>| {
        errors.push(Error { hint, ..Error::new(Code::InputInvalid, format!("input `{name}`: {cause}")) });
    };
    let mut values = Map::new();
    for (name, given) in given {
        let Some(spec) = declared.get(name.as_str()) else {
            refuse(
                &name,
                "the plan has no such input",
                did_you_mean(&name, declared.keys().map(|name| &**name)),
            );
            continue;
        };
        let value = match given {
            Given::Text(text) => spec.kind.read(&text),
            Given::Value(value) => spec.kind.accept(value),
        };
        let value = value.inspect_err(|cause| refuse(&name, cause, None)).unwrap_or_default();
        if values.insert(name.clone(), value).is_some() {
            refuse(&name, "it is given twice", None);
        }
    }
    for (name, spec) in declared {
        match &spec.default {
            _ if values.contains_key(&**name) => {}
            Some(default) => drop(values.insert(name.to_string(), default.clone())),
            None => refuse(name, "it has no value", Some(format!("pass `--input {name}=VALUE`"))),
        }
    }
    values.sort_keys();
    Error::all(errors).map(|()| values)
}

/// What makes two calls "the same inputs". Defaults are left out, so that editing one is an edit of the plan.
pub fn identity(declared: &IndexMap<Name, InputSpec>, values: &Map<String, Value>) -> Value {
    let default = |name: &str| declared.get(name).and_then(|spec| spec.default.as_ref());
    let mut chosen: Value = values
        .iter()
        .filter(|(name, value)| default(name) != Some(value))
        .map(|(name, value)| (name, value.clone()))
        .collect();
    chosen.sort_all_objects();
    chosen
}

/// Some programs write 3 as 3.0. From 2^53 on, such a number may have been rounded.
fn exactly_whole(value: &Value) -> Option<i64> {
    value
        .as_f64()
        .filter(|number| number.fract() == 0.0 && number.abs() < 2f64.powi(53))
        .map(|number| number as i64)
}
