//! `cases.toml`, as it is written.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::read_file;
use crate::authoring::Project;
use crate::error::{Code, Error, Result};
use crate::model::document::{Document, Format, MAX_SIZE};
use crate::model::grants::Method;

/// Text, by the path at which the step finds it.
pub type Files = BTreeMap<String, String>;

/// A project's test cases.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    #[serde(default)]
    pub(super) cases: Vec<Case>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case, with `name`, `input` and `expect`")]
pub(super) struct Case {
    pub name: String,
    #[serde(default)]
    pub input: Value,
    #[serde(default)]
    pub http: Vec<HttpAnswer>,
    #[serde(default)]
    pub tools: Vec<ToolAnswer>,
    #[serde(default)]
    pub files: Files,
    /// Files that someone else changes while the step is interrupted.
    #[serde(default)]
    pub files_on_replay: Files,
    /// Further fields of the step, as in a plan.
    #[serde(default)]
    pub step: serde_json::Map<String, Value>,
    #[serde(default)]
    pub expect: Expected,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { url = \"https://…\", json = { … } }")]
pub(super) struct HttpAnswer {
    pub method: Option<Method>,
    /// A final `*` stands for any rest.
    pub url: String,
    pub status: Option<u16>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub body: Option<String>,
    pub json: Option<Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { name = \"git\", stdout = \"…\" }")]
pub(super) struct ToolAnswer {
    pub name: String,
    pub argument: Option<String>,
    #[serde(default)]
    pub exit_code: i32,
    #[serde(default)]
    pub stdout: String,
    #[serde(default)]
    pub stderr: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `output`, `error`, `effects` or `files`")]
pub(super) struct Expected {
    pub output: Option<Value>,
    /// The step's own code, or one of Stepwell's.
    pub error: Option<String>,
    pub effects: Option<Vec<Effect>>,
    pub files: Files,
}

/// An effect that was made, or the parts of one that are expected.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { method = \"POST\", url = \"https://…\" }"
)]
pub(super) struct Effect {
    pub method: Option<String>,
    pub url: Option<String>,
    pub headers: Option<BTreeMap<String, String>>,
    pub body: Option<String>,
    pub json: Option<Value>,
    pub tool: Option<String>,
    pub argument: Option<String>,
    pub stdin: Option<String>,
}

impl Cases {
    pub fn read(project: &Project) -> Result<Self> {
        let path = project.folder().join("cases.toml");
        let advice = "a case is a `[[cases]]` table with a `name`, an `input` and an `expect.output`";
        let bytes = read_file(&path, MAX_SIZE).map_err(|error| error.hint(advice))?;
        let file: Self =
            Document::new(path.display().to_string(), bytes, Format::Toml, Code::ProjectInvalid)?.decode()?;
        let invalid = |cause: String| Error::new(Code::ProjectInvalid, cause).at(path.display());
        if file.cases.is_empty() {
            return Err(invalid("it has no cases".into()).hint(advice));
        }
        let mistakes =
            file.cases.iter().filter_map(|case| Some(format!("`{}`: {}", case.name, case.mistake()?)));
        Error::all(mistakes.map(invalid)).map(|()| file)
    }
}

impl Case {
    fn mistake(&self) -> Option<String> {
        if self.expect.output.is_some() && self.expect.error.is_some() {
            return Some("a step gives an output or an error, so it cannot expect both".into());
        }
        if let Some(field) =
            ["id", "module", "input", "key"].into_iter().find(|field| self.step.contains_key(*field))
        {
            return Some(format!("`step.{field}` cannot be set by a case"));
        }
        self.http.iter().find_map(|answer| match answer {
            HttpAnswer { body: Some(_), json: Some(_), url, .. } => {
                Some(format!("the answer for {url} has both `body` and `json`"))
            }
            HttpAnswer { status: Some(status @ (..200 | 600..)), .. } => {
                Some(format!("{status} is not a status from 200 to 599"))
            }
            _ => None,
        })
    }
}
