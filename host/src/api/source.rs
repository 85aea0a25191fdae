//! A plan as a caller gives it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::read_file;
use crate::error::{Code, Error, Result};
use crate::model::check::{World, check};
use crate::model::document::{self, Document, Format, MAX_SIZE};
use crate::model::plan::Plan;

/// A plan that has not been checked, and where it came from.
#[derive(Clone, Debug)]
pub struct PlanSource {
    body: Body,
    /// What it is called unless it has a `name`.
    name: String,
    /// Where its relative paths start.
    pub(super) folder: Option<PathBuf>,
    /// Stepwell itself wrote it.
    pub(super) trusted: bool,
}

#[derive(Clone, Debug)]
enum Body {
    Text(Document),
    Value(Value),
}

impl PlanSource {
    /// Reads a `.toml` or `.json` file. Its relative paths start from the file's folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (text, format) = Self::read_text(path.as_ref())?;
        let folder = std::path::absolute(&path).map_err(Error::internal)?.parent().map(Path::to_owned);
        Self::of_file(text, format, path.as_ref(), folder)
    }

    /// The text of a plan's file, and its format.
    pub fn read_text(path: &Path) -> Result<(String, Format)> {
        let bytes = read_file(path, MAX_SIZE)?;
        let format = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "toml" => Format::Toml,
            Some(extension) if extension == "json" => Format::Json,
            _ => {
                return Err(Error::new(
                    Code::PlanInvalid,
                    format!("{}: a plan's format is chosen by its extension", path.display()),
                )
                .hint("give the file a name that ends in .toml or .json"));
            }
        };
        Document::new(path.display().to_string(), bytes, format, Code::PlanInvalid).map(Document::into_text)
    }

    /// The text of a `file`, which names the plan and its errors. Without a `folder`, its paths must be absolute.
    pub fn of_file(text: String, format: Format, file: &Path, folder: Option<PathBuf>) -> Result<Self> {
        let document =
            Document::new(file.display().to_string(), text.into_bytes(), format, Code::PlanInvalid)?;
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self { body: Body::Text(document), name, folder, trusted: false })
    }

    /// A plan that has no file. Its paths must be absolute.
    pub fn text(text: impl Into<String>, format: Format) -> Result<Self> {
        Self::of_file(text.into(), format, Path::new("plan"), None)
    }

    /// As [`Self::text`], for a plan that is JSON already.
    pub fn value(plan: Value) -> Self {
        Self { body: Body::Value(plan), name: "plan".into(), folder: None, trusted: false }
    }

    pub(crate) fn trusted(plan: &Value) -> Result<Self> {
        Ok(Self { trusted: true, ..Self::text(plan.to_string(), Format::Json)? })
    }

    /// The names of its inputs of type `file`.
    pub fn file_inputs(&self) -> Result<Vec<String>> {
        let plan = match &self.body {
            Body::Text(document) => &document.parse()?,
            Body::Value(value) => value,
        };
        let inputs = plan["inputs"].as_object().into_iter().flatten();
        Ok(inputs.filter(|(_, spec)| spec["type"] == "file").map(|(name, _)| name.clone()).collect())
    }

    /// Whether checking it is quicker than handing it to another thread.
    pub(super) fn is_small(&self) -> bool {
        const BYTES: usize = 4096;
        fn weigh(value: &Value, left: usize) -> Option<usize> {
            match value {
                Value::String(text) => left.checked_sub(text.len() + 8),
                Value::Array(items) => items.iter().try_fold(left, |left, item| weigh(item, left)),
                Value::Object(table) => table.values().try_fold(left, |left, item| weigh(item, left)),
                _ => left.checked_sub(8),
            }
        }
        match &self.body {
            Body::Text(document) => document.len() <= BYTES,
            Body::Value(value) => weigh(value, BYTES).is_some(),
        }
    }

    pub(super) fn check(self, world: &mut dyn World) -> Result<Plan> {
        let refusal = match self.body {
            Body::Text(document) => match check(document.parse()?, Some(&self.name), world) {
                Ok(plan) => return Ok(plan),
                Err(problems) => document.report(problems),
            },
            Body::Value(value) => match check(value, Some(&self.name), world) {
                Ok(plan) => return Ok(plan),
                Err(problems) => document::report(problems, Code::PlanInvalid),
            },
        };
        Err(refusal.err().unwrap_or_else(|| Error::internal("a plan was refused without a reason")))
    }
}
