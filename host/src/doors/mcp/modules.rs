//! A tool for each module whose manifest asks for no more than the policy allows unattended.

use rmcp::model::{JsonObject, Tool};
use serde_json::{Value, json};
use stepwell::{Blame, Code, Error, Manifest, Result};

use super::{Agent, tools};
use crate::doors::ops::{ListModules, Submit, Validate};

const KEY: &str = "idempotency_key";
/// Many clients refuse a tool whose schema has one of these at its root.
const NOT_AT_ROOT: [&str; 8] = ["oneOf", "anyOf", "allOf", "not", "enum", "const", "if", "$ref"];

pub struct ModuleTool {
    name: String,
    manifest: Manifest,
    plan: Value,
    /// Its input is the argument `input`, and not the arguments themselves.
    wrapped: bool,
}

impl ModuleTool {
    fn new(name: &str, digest: stepwell::Digest, manifest: Manifest, taken: &[Tool]) -> Self {
        let is_plain = |schema: &Value| {
            schema["type"] == "object" && NOT_AT_ROOT.iter().all(|word| schema.get(word).is_none())
        };
        let wrapped = !manifest
            .input
            .as_ref()
            .is_some_and(|schema| is_plain(schema) && schema["properties"].get(KEY).is_none());
        // The arguments go in as an input of the plan, so that nothing in them is evaluated.
        let step = json!({ "id": name, "module": format!("{name}@{digest}"), "input": "${{ inputs.call.input }}", "grants": manifest.grants });
        let plan = json!({ "name": name, "inputs": { "call": { "type": "object" } }, "steps": [step] });
        let name = if taken.iter().any(|tool| tool.name == name) {
            format!("module_{name}")
        } else {
            name.to_owned()
        };
        Self { name, manifest, plan, wrapped }
    }

    pub fn describe(&self) -> Tool {
        let mut schema = self.manifest.input.clone().unwrap_or(json!({}));
        if self.wrapped {
            rebase(&mut schema);
            let required = Vec::from_iter(self.manifest.input.is_some().then_some("input"));
            schema = json!({ "type": "object", "properties": { "input": schema }, "required": required });
        }
        schema["properties"][KEY] = json!({ "type": "string", "description": "A second call with this key gives the first one's result, and does nothing again." });
        let description =
            self.manifest.description.clone().unwrap_or_else(|| format!("Run the module `{}`.", self.name));
        Tool::new(self.name.clone(), description, schema.as_object().cloned().unwrap_or_default())
    }
}

/// Makes a schema's references to itself hold once it stands at `input`.
fn rebase(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(rebase),
        Value::Object(fields) => {
            fields.retain(|name, value| !(matches!(&**name, "$schema" | "$id") && value.is_string()));
            for (name, value) in fields {
                match value.as_str().and_then(|target| target.strip_prefix('#')) {
                    Some(pointer) if name == "$ref" && (pointer.is_empty() || pointer.starts_with('/')) => {
                        *value = format!("#/properties/input{pointer}").into()
                    }
                    _ => rebase(value),
                }
            }
        }
        _ => {}
    }
}

impl Agent {
    /// All of them, or the one that has this name. Checking a plan compiles nothing.
    pub(super) async fn module_tools(&self, only: Option<&str>) -> Result<Vec<ModuleTool>> {
        let (mut allowed, taken) = (Vec::new(), tools::fixed());
        for module in self.door.call(ListModules {}).await? {
            // What a built-in module may reach is for a plan to say.
            let Some(manifest) = module.manifest.filter(|_| !module.builtin) else { continue };
            let tools = module
                .names
                .iter()
                .map(|name| ModuleTool::new(name, module.digest, manifest.clone(), &taken));
            for tool in tools.filter(|tool| {
                tool.name.is_ascii() && tool.name.len() <= 64 && only.is_none_or(|name| name == tool.name)
            }) {
                match self.door.call(Validate { plan: tool.plan.clone(), file: None }).await {
                    Ok(checked) if checked.needs_approval.is_empty() => allowed.push(tool),
                    Err(error) if error.code.blame() == Blame::Host => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(allowed)
    }

    pub(super) async fn call_module(&self, name: &str, mut arguments: JsonObject) -> Result<Value> {
        let tool = self.module_tools(Some(name)).await?.pop().ok_or_else(|| {
            Error::new(
                Code::NotFound,
                format!("there is no tool `{name}`, or the policy no longer allows it"),
            )
            .hint("list the tools again; run_plan runs any module, with grants that a person can approve")
        })?;
        let refuse = |cause: String| {
            Error::new(Code::InputInvalid, cause)
                .hint("mend the arguments to fit the tool's schema, and call it again")
        };
        let key = serde_json::from_value(arguments.remove(KEY).unwrap_or_default())
            .map_err(|cause| refuse(format!("{KEY}: {cause}")))?;
        let input = if tool.wrapped {
            arguments.remove("input").unwrap_or_default()
        } else {
            std::mem::take(&mut arguments).into()
        };
        if let Some(stray) = arguments.keys().next() {
            return Err(refuse(format!("`{stray}` is not an argument; the module's input goes in `input`")));
        }
        tool.manifest.check_input(&input).map_err(refuse)?;
        let inputs = [("call".to_owned(), json!({ "input": input }))].into_iter().collect();
        let mut report = self.run(Submit { plan: tool.plan, inputs, key, ..Submit::default() }, None).await?;
        report["output"] = report["steps"][0]["output"].take();
        Ok(report)
    }
}
