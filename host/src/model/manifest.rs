//! What a module says of itself, inside its hashed bytes. A manifest asks; it never grants.

use std::fmt;

use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::parse_json;
use super::grants::{Grants, HttpGrant, Resend, ToolGrant};
use super::is_default;
use super::problem::{Part, Place, Problem, Problems};

/// The name of the custom section that holds it, as JSON.
pub const SECTION: &str = "stepwell-manifest";
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// A JSON Schema.
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<Value>,
    /// A JSON Schema.
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<Value>,
    pub grants: Requests,
}

/// A plan's `grants`, without the paths that only a plan can choose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requests {
    #[serde(skip_serializing_if = "is_default")]
    http: Vec<HttpGrant>,
    #[serde(skip_serializing_if = "is_default")]
    dirs: Vec<DirRequest>,
    #[serde(skip_serializing_if = "is_default")]
    workspace: bool,
    #[serde(skip_serializing_if = "is_default")]
    tools: Vec<ToolGrant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct DirRequest {
    at: String,
    #[serde(default, skip_serializing_if = "is_default")]
    write: bool,
}

impl fmt::Display for DirRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "read {}a directory at {}", if self.write { "and write " } else { "" }, self.at)
    }
}

impl Manifest {
    pub(crate) fn parse(section: &[u8]) -> Result<Self, String> {
        if section.len() > MAX_BYTES {
            return Err(format!("it is larger than the limit of {MAX_BYTES} bytes"));
        }
        let text = str::from_utf8(section).map_err(|cause| cause.to_string())?;
        let mut problems = Problems::default();
        let manifest: Option<Self> =
            problems.decode(parse_json(text).map_err(|cause| cause.to_string())?, Place::default);
        if let Some(problem) = problems.0.first() {
            return Err(format!("{}: {}", problem.place, problem.message));
        }
        let manifest = manifest.unwrap_or_default();
        manifest
            .input
            .iter()
            .chain(&manifest.output)
            .try_for_each(|schema| Schema::compile(schema).map(drop))?;
        Ok(manifest)
    }

    /// Refuses an input that does not fit the module's schema.
    pub fn check_input(&self, input: &Value) -> Result<(), String> {
        let Some(schema) = &self.input else { return Ok(()) };
        let Schema(schemas, index) = Schema::compile(schema)?;
        schemas.validate(input, index).map_err(|error| error.to_string())
    }

    /// A step that uses the module and has the grants that it asks for, as TOML.
    pub fn example_step(&self, name: &str) -> String {
        let mut lines = vec![
            "[[steps]]".to_owned(),
            format!("id = {}", json!(name)),
            format!("module = {}", json!(name)),
        ];
        let inline =
            |value: &Value| toml::Value::try_from(value).map(|value| value.to_string()).unwrap_or_default();
        lines.extend(self.input.as_ref().map(|schema| format!("input = {}", inline(&example(schema, 0)))));
        let mut grants = json!(self.grants);
        for dir in grants.get_mut("dirs").and_then(Value::as_array_mut).into_iter().flatten() {
            dir["path"] = dir["at"].as_str().unwrap_or_default().trim_start_matches('/').into();
        }
        lines.extend(
            grants
                .as_object()
                .into_iter()
                .flatten()
                .map(|(kind, value)| format!("grants.{kind} = {}", inline(value))),
        );
        lines.join("\n")
    }
}

/// A value with the schema's required fields, to be filled in.
fn example(schema: &Value, depth: usize) -> Value {
    let stated = [&schema["default"], &schema["examples"][0], &schema["enum"][0], &schema["const"]];
    if let Some(value) = stated.into_iter().find(|value| !value.is_null()) {
        return value.clone();
    }
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("string") => json!(""),
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        _ => {
            let required = schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .filter(|_| depth < 8);
            required.map(|field| (field, example(&schema["properties"][field], depth + 1))).collect()
        }
    }
}

impl Requests {
    /// In words, each request that `other` does not make too.
    pub fn beyond(&self, other: &Self) -> Vec<String> {
        self.not_in(other, |have, want| {
            have.covers(want)
                && [Resend::Never, have.resend].contains(&want.resend)
                && (have.private || !want.private)
        })
    }

    /// In words, each request that a step's grants leave out. How an effect is resent is the plan's to choose.
    pub(crate) fn missing_from(&self, grants: &Grants) -> Vec<String> {
        let dirs =
            grants.dirs.iter().map(|grant| DirRequest { at: grant.at.clone(), write: grant.write }).collect();
        self.not_in(
            &Self {
                http: grants.http.clone(),
                dirs,
                workspace: grants.workspace,
                tools: grants.tools.clone(),
            },
            HttpGrant::covers,
        )
    }

    fn not_in(&self, other: &Self, covers: impl Fn(&HttpGrant, &HttpGrant) -> bool) -> Vec<String> {
        let http = self.http.iter().filter(|want| !other.http.iter().any(|have| covers(have, want)));
        let dirs = self
            .dirs
            .iter()
            .filter(|want| !other.dirs.iter().any(|have| have.at == want.at && (have.write || !want.write)));
        let tools = self.tools.iter().filter(|want| !other.tools.iter().any(|have| have.name == want.name));
        let workspace = (self.workspace && !other.workspace).then(|| "use the run's workspace".to_owned());
        http.map(ToString::to_string)
            .chain(dirs.map(ToString::to_string))
            .chain(tools.map(ToString::to_string))
            .chain(workspace)
            .collect()
    }
}

pub(crate) struct Schema(Schemas, SchemaIndex);

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, String> {
        const ID: &str = "stepwell:schema";
        let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
        // With no scheme registered, a `$ref` can reach no file and no server.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let invalid = |cause: boon::CompileError| format!("a schema is not valid: {cause:#}");
        compiler.add_resource(ID, schema.clone()).map_err(invalid)?;
        let index = compiler.compile(ID, &mut schemas).map_err(invalid)?;
        Ok(Self(schemas, index))
    }

    /// The mistakes in a step's `input` that hold whatever its expressions turn out to be.
    pub fn check(&self, input: &Value) -> Vec<Problem> {
        let mut found = Vec::new();
        if let Err(error) = self.0.validate(input, self.1) {
            certain(&error, input, &mut found);
        }
        found
    }
}

fn certain(error: &ValidationError<'_, '_>, input: &Value, found: &mut Vec<Problem>) {
    use ErrorKind::{AdditionalProperties, AllOf, Group, Reference, Required, Schema, Type};
    let pointer = error.instance_location.to_string();
    let value = input.pointer(&pointer).unwrap_or(&Value::Null);
    match &error.kind {
        Group | Schema { .. } | Reference { .. } | AllOf => {
            error.causes.iter().for_each(|cause| certain(cause, input, found))
        }
        kind => {
            let of_shape_alone = matches!(kind, Required { .. } | AdditionalProperties { .. } | Type { .. })
                && !value.is_string();
            if of_shape_alone || !value.to_string().contains("${{") {
                let parts = pointer
                    .split('/')
                    .skip(1)
                    .map(|part| part.parse().map_or_else(|_| Part::Field(part.into()), Part::Index));
                let problem =
                    Problem::new(Place(parts.collect()), format!("the module's schema refuses this: {kind}"));
                found.push(problem.hint("`stepwell module inspect` shows the schema".to_owned()));
            }
        }
    }
}
