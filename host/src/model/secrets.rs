//! Secrets as a plan names them, and the placeholder that a guest holds instead of the value.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::names::{Digest, Name};

/// The part of a request that a secret may go in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Spot {
    Header,
    Path,
    Query,
    Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(
    remote = "Self",
    deny_unknown_fields,
    expecting = "a secret's name, or a table with `name`, `as` and `in`"
)]
#[schemars(!remote, transform = super::schema::or_name)]
pub struct SecretGrant {
    pub name: Name,
    #[serde(rename = "as", default, skip_serializing_if = "Option::is_none")]
    alias: Option<Name>,
    #[serde(
        rename = "in",
        default,
        deserialize_with = "one_or_many",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(schema_with = "one_or_many_schema")]
    spots: Option<Vec<Spot>>,
}

super::name_or_table!(SecretGrant);

fn one_or_many_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "anyOf": [generator.subschema_for::<Spot>(), generator.subschema_for::<Vec<Spot>>()] })
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Spot>>, D::Error> {
    let spots = match Value::deserialize(deserializer)? {
        list @ Value::Array(_) => list,
        one => Value::Array(vec![one]),
    };
    Vec::deserialize(spots).map(Some).map_err(serde::de::Error::custom)
}

impl SecretGrant {
    /// The environment variable that holds the placeholder.
    pub fn variable(&self) -> &Name {
        self.alias.as_ref().unwrap_or(&self.name)
    }

    pub fn spots(&self) -> &[Spot] {
        self.spots.as_deref().unwrap_or(&[Spot::Header])
    }

    /// As a policy's entry. One that names no place allows every place.
    pub fn contains(&self, grant: &Self) -> bool {
        let within = |allowed: &Vec<Spot>| grant.spots().iter().all(|spot| allowed.contains(spot));
        self.name == grant.name && self.spots.as_ref().is_none_or(within)
    }
}

impl fmt::Display for SecretGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spots: Vec<String> = self.spots().iter().map(|spot| format!("{spot:?}").to_lowercase()).collect();
        write!(f, "the secret {} in the {}", self.name, spots.join(" or "))
    }
}

/// The same in every attempt and run, whatever the value. No URL, form or JSON encoding changes it.
pub fn placeholder(name: &str) -> String {
    format!("stepwell-secret-{:.16}", Digest::of(name).hex())
}
