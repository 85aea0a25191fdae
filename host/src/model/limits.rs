//! What one attempt may use. Every default is in the one table below.

use serde::{Deserialize, Serialize};

use super::units::{Size, Span};
use crate::error::{Code, Error};

macro_rules! limits {
    ($($field:ident: $type:ty = $default:expr, at most $most:expr, $code:ident $what:literal;)+) => {
        /// The limits that a plan or a policy spells out.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a table of limits")]
        pub struct LimitsSpec {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)+
        }

        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Limits {
            $(pub $field: $type,)+
        }

        impl LimitsSpec {
            /// The most that any policy can allow.
            pub const MOST: Self = Self { $($field: Some($most),)+ };

            /// Fills the gaps with the defaults, or with a ceiling that is lower.
            pub fn resolve(&self, ceiling: &Self) -> Limits {
                Limits {
                    $($field: self.$field.unwrap_or(ceiling.$field.map_or($default, |top| top.min($default))),)+
                }
            }

            /// Of two sets of ceilings, the lower of each.
            pub fn at_most(&self, other: &Self) -> Self {
                Self { $($field: self.$field.into_iter().chain(other.$field).min(),)+ }
            }

            /// The first limit that is above its ceiling, and that ceiling.
            pub fn above(&self, ceiling: &Self) -> Option<(&'static str, String)> {
                $(if let (Some(asked), Some(top)) = (self.$field, ceiling.$field) && asked > top {
                    return Some((stringify!($field), top.to_string()));
                })+
                None
            }
        }

        impl Limits {
            /// The error for going past the limit that has this code.
            pub fn exceeded(&self, code: Code) -> Error {
                let (field, what, limit) = match code {
                    $(Code::$code => (stringify!($field), $what, self.$field.to_string()),)+
                    _ => return Error::internal(format!("`{code}` is not the code of a limit")),
                };
                Error::new(code, format!("{what} went past the limit of {limit}"))
                    .hint(format!("if that is as it should be, raise the step's `limits.{field}`"))
            }
        }
    };
}

limits! {
    time: Span = Span::secs(30), at most Span::secs(7 * 24 * 3600), TimeLimit "the attempt's time";
    memory: Size = Size::mib(128), at most Size::mib(4096), MemoryLimit "the program's memory";
    output: Size = Size::mib(16), at most Size::mib(128), OutputLimit "the output";
    log: Size = Size::mib(4), at most Size::mib(128), LogLimit "the log";
    request: Size = Size::mib(16), at most Size::mib(256), RequestLimit "a request's body";
    response: Size = Size::mib(16), at most Size::mib(256), ResponseLimit "a response's body";
    handles: u32 = 1024, at most 65_536, HandleLimit "the number of open handles";
    disk: Size = Size::mib(1024), at most Size::mib(1 << 20), DiskLimit "the size of the step's files";
    files: u32 = 100_000, at most 1_000_000, FileLimit "the number of the step's files";
    effects: u32 = 1000, at most 1_000_000, EffectLimit "the number of effects";
    journal: Size = Size::mib(256), at most Size::mib(896), JournalLimit "what is held of requests and responses";
}
