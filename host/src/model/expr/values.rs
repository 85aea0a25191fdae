//! Between JSON's values and CEL's.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Number, Value, json};

/// Whole numbers become CEL's `int`, so that `total + 1` works.
pub(super) fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => (number.as_i64().map(cel::Value::Int))
            .or(number.as_u64().map(cel::Value::UInt))
            .unwrap_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default())),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(table) => {
            table.iter().map(|(key, item)| (key.clone(), to_cel(item))).collect::<HashMap<_, _>>().into()
        }
    }
}

pub(super) fn from_cel(value: &cel::Value) -> Result<Value, String> {
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => json!(flag),
        cel::Value::Int(number) => json!(number),
        cel::Value::UInt(number) => json!(number),
        cel::Value::Float(number) => {
            Number::from_f64(*number).ok_or_else(|| format!("JSON cannot hold {number}"))?.into()
        }
        cel::Value::String(text) => json!(text),
        cel::Value::List(items) => items.iter().map(from_cel).collect::<Result<_, _>>()?,
        cel::Value::Map(map) => {
            let entries = map.map.iter().map(|(key, item)| Ok((key.to_string(), from_cel(item)?)));
            let mut table = entries.collect::<Result<Map<_, _>, String>>()?;
            table.sort_keys();
            table.into()
        }
        other => return Err(format!("JSON cannot hold a value of type {}", other.type_of())),
    })
}
