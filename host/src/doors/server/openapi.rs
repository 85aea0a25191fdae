//! The OpenAPI document, generated from the types that the routes read and write.

use http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};
use stepwell::Added;

use super::files::{AddModule, GetFile, UploadFile};
use super::problem::Details;
use super::stream::FollowRun;
use crate::doors::ops::{self, Listing, Operation, Upload, Visitor};

/// The fields of a request with a body that are written in its query.
const IN_QUERY: [&str; 2] = ["wait", "timeout"];

struct Builder {
    generator: SchemaGenerator,
    paths: Value,
}

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut builder = Builder { generator: settings.into_generator(), paths: json!({}) };
    ops::visit_all(&mut builder);
    let bytes = |kind: &str| json!({ kind: { "schema": { "type": "string", "format": "binary" } } });
    let (added, upload, mut file) =
        (builder.json::<Added>(), builder.json::<Upload>(), builder.json::<Listing>());
    builder.add::<AddModule>(Method::PUT, ops::MODULE_PATH, Some(bytes("application/wasm")), added);
    builder.add::<UploadFile>(
        Method::POST,
        ops::UPLOADS_PATH,
        Some(bytes("application/octet-stream")),
        upload,
    );
    builder.add::<GetFile>(Method::GET, ops::FILES_PATH, None, file.clone())["operationId"] =
        "ListFiles".into();
    file["application/octet-stream"] = json!({});
    builder.add::<GetFile>(Method::GET, &format!("{}/{{path}}", ops::FILES_PATH), None, file);
    builder.add::<FollowRun>(Method::GET, super::STREAM_PATH, None, json!({ "text/event-stream": {} }));
    builder.generator.subschema_for::<Details>();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Stepwell", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": builder.paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": builder.generator.take_definitions(true),
        },
    })
}

impl Visitor for Builder {
    fn visit<O: Operation>(&mut self) {
        let reply = self.json::<O::Reply>();
        self.add::<O>(O::METHOD, O::PATH, None, reply);
    }
}

impl Builder {
    fn json<T: JsonSchema>(&mut self) -> Value {
        json!({ "application/json": { "schema": self.generator.subschema_for::<T>() } })
    }

    fn add<T: JsonSchema>(
        &mut self,
        method: Method,
        path: &str,
        bytes: Option<Value>,
        reply: Value,
    ) -> &mut Value {
        let schema = T::json_schema(&mut self.generator).to_value();
        let entry = &mut self.paths[path][method.as_str().to_lowercase()];
        *entry = describe(schema, &method, path, bytes);
        let problem =
            json!({ "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } });
        entry["operationId"] = T::schema_name().into();
        entry["responses"] = json!({ "2XX": { "description": "Done.", "content": reply }, "default": { "description": "Refused, or failed.", "content": problem } });
        entry
    }
}

/// Sorts an operation's fields into parameters and a body.
fn describe(mut schema: Value, method: &Method, path: &str, bytes: Option<Value>) -> Value {
    let has_json = bytes.is_none() && !matches!(*method, Method::GET | Method::DELETE);
    let needed = schema["required"].as_array().cloned().unwrap_or_default();
    let header = |name: &str, description: &str| json!({ "name": name, "in": "header", "description": description, "schema": { "type": "string" } });
    let mut parameters = vec![header("Stepwell-Namespace", "For a token that may name any namespace.")];
    let mut body = Map::new();
    for (name, field) in schema["properties"].as_object().cloned().unwrap_or_default() {
        parameters.extend((name == "key").then(|| header("Idempotency-Key", "The same as `key`.")));
        let in_path = path.contains(&format!("{{{name}}}"));
        if has_json && !in_path && !IN_QUERY.contains(&&*name) {
            body.insert(name, field);
        } else {
            let (place, required) =
                (if in_path { "path" } else { "query" }, in_path || needed.contains(&json!(name)));
            parameters.push(
                json!({ "name": name, "in": place, "required": required, "schema": without_null(field) }),
            );
        }
    }
    let mut operation = json!({ "description": schema["description"].take(), "parameters": parameters });
    let required: Vec<_> = body.keys().filter(|name| needed.contains(&json!(name))).collect();
    let object =
        json!({ "type": "object", "properties": body, "required": required, "additionalProperties": false });
    if let Some(content) =
        bytes.clone().or((!body.is_empty()).then(|| json!({ "application/json": { "schema": object } })))
    {
        operation["requestBody"] =
            json!({ "required": bytes.is_some() || !required.is_empty(), "content": content });
    }
    operation
}

/// A parameter that has no value is left out.
fn without_null(mut field: Value) -> Value {
    for list in ["type", "anyOf"] {
        if let Some(Value::Array(choices)) = field.get_mut(list) {
            choices.retain(|choice| choice != "null" && choice["type"] != "null");
        }
    }
    field
}
