//! Pure types and decisions. Nothing here does I/O, and time is an argument.

pub mod authority;
pub mod check;

pub mod document;
pub mod edit;
pub mod effect;
pub mod expr;
pub mod grants;

pub mod inputs;
pub mod limits;
pub mod manifest;
pub mod metrics;
pub mod names;
pub mod plan;
pub mod policy;
pub mod problem;
pub mod rerun;
pub mod schedule;
pub mod schema;
pub mod scope;
pub mod secrets;
pub mod spec;
pub mod state;
pub mod template;
pub mod tenancy;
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
pub(crate) use serde_as_string;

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

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }
    };
}
use name_or_table;

/// Declares an enum whose values are words, the same in plans, in output and in the ledger.
macro_rules! words {
    ($(#[$meta:meta])* $type:ident $noun:literal { $($(#[$doc:meta])* $name:ident $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $type { $($(#[$doc])* $name,)+ }

        impl $type {
            #[allow(dead_code, reason = "not every enum is listed")]
            pub const ALL: &[Self] = &[$(Self::$name),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => $text,)+ }
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$name),)+
                    _ => Err(format!("`{text}` is not {}; those are {}", $noun, [$($text),+].join(", "))),
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        $crate::model::serde_as_string!($type);

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "enum": [$($text),+] })
            }
        }
    };
}
pub(crate) use words;
