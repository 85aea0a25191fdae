//! Pure types and decisions. Nothing here does I/O, and time is an argument.

pub mod check;
mod check_grants;
pub mod document;
pub mod edit;
pub mod effect;
pub mod expr;
pub mod grants;
mod graph;
pub mod inputs;
pub mod limits;
pub mod manifest;
pub mod names;
pub mod plan;
pub mod policy;
pub mod problem;
pub mod rerun;
pub mod scope;
pub mod secrets;
pub mod state;
pub mod template;
pub mod tool;
pub mod units;

/// Keeps a stored form free of fields that say nothing.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Gives a type that has `FromStr` and `Display` a string as its serde form.
macro_rules! serde_as_string {
    ($($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}
use serde_as_string;

/// Lets a table that has a `name`, and `#[serde(remote = "Self")]`, be written as that name alone.
macro_rules! name_or_table {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let table = match serde_json::Value::deserialize(deserializer)? {
                    name @ serde_json::Value::String(_) => serde_json::json!({ "name": name }),
                    table => table,
                };
                Self::deserialize(table).map_err(serde::de::Error::custom)
            }
        }
    };
}
use name_or_table;
