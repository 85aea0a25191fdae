//! The registered tools.

use super::tx::{Json, Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::tool::Tool;

impl Tx<'_> {
    pub fn add_tool(&self, tool: &Tool) -> Result<()> {
        self.execute(
            "INSERT INTO tools VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET tool = excluded.tool",
            params![tool.name, Json(tool)],
        )
    }

    pub fn remove_tool(&self, name: &str) -> Result<Tool> {
        let tool = self.tool(name)?;
        self.execute("DELETE FROM tools WHERE name = ?", [name]).map(|_| tool)
    }

    pub(super) fn find_tool(&self, name: &str) -> Result<Option<Tool>> {
        Ok(self.optional("SELECT tool FROM tools WHERE name = ?", [name])?.map(|(Json(tool),)| tool))
    }

    pub fn tool(&self, name: &str) -> Result<Tool> {
        self.find_tool(name)?.ok_or_else(|| {
            Error::new(Code::ToolUnknown, format!("no tool `{name}` is registered"))
                .hint(format!("register it with `stepwell tool add {name} -- COMMAND…`"))
        })
    }

    pub fn tools(&self) -> Result<Vec<Tool>> {
        Ok(self
            .column("SELECT tool FROM tools ORDER BY name", [])?
            .into_iter()
            .map(|Json(tool)| tool)
            .collect())
    }
}
