//! JSON Schemas of plans and of the policy, generated from the types that read them.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::policy::Policy;
use super::spec::{PlanHead, StepSpec};

pub fn plan_schema() -> Value {
    let mut generator = SchemaGenerator::default();
    let steps = json!({ "type": "array", "minItems": 1, "items": generator.subschema_for::<StepSpec>() });
    let mut schema = root::<PlanHead>(generator, "Stepwell plan");
    schema["properties"]["steps"] = steps;
    schema["properties"]["$schema"] = json!({ "type": "string" });
    schema["required"] = json!(["steps"]);
    schema
}

pub fn policy_schema() -> Value {
    root::<Policy>(SchemaGenerator::default(), "Stepwell policy")
}

fn root<T: JsonSchema>(generator: SchemaGenerator, title: &str) -> Value {
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("description");
    schema.insert("title".into(), title.into());
    schema.into()
}

/// Gives types that are written by hand for serde their schemas.
macro_rules! described {
    ($($type:ty => $schema:tt),+ $(,)?) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).rsplit([':', ' ']).next().unwrap_or_default().into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )+};
}

described! {
    super::names::Name => { "type": "string", "minLength": 1, "description": "Letters, digits, `-` and `_`." },
    super::names::ModuleRef => { "type": "string", "pattern": "^[^/\\\\]+$", "examples": ["orders", "orders@sha256:…"] },
    super::names::Digest => { "type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$" },
    super::units::Span => { "type": "string", "examples": ["500ms", "30s", "2h"] },
    super::units::Size => { "type": ["string", "integer"], "examples": ["128MiB", 4096] },
    super::units::Rate => { "type": "string", "pattern": "/", "examples": ["10/s", "100/15m"] },
    super::scope::UrlScope => { "type": "string", "description": "An origin and all under a path. `*.` stands for every subdomain." },
    super::grants::Method => { "type": "string", "examples": ["GET", "POST"] },
    super::grants::HeaderName => { "type": "string" },
    super::metrics::Gate => { "type": "string", "examples": ["accuracy:ge:0.9", "loss"] },
}

/// For a table that may be written as its name alone.
pub(super) fn or_name(schema: &mut schemars::Schema) {
    *schema = schemars::json_schema!({ "anyOf": [{ "type": "string" }, schema.clone()] });
}
