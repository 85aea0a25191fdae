//! The registered tools.

use rusqlite::params;

use super::tx::{Json, Tx};
use crate::error::{Code, Error, Result};
use crate::model::tool::Tool;

impl Tx<'_> {
    pub fn add_tool(&self, tool: &Tool) -> Result<()> {
        self.execute("REPLACE INTO tools VALUES (?, ?)", params![tool.name, Json(tool)]).map(drop)
    }

    pub fn remove_tool(&self, name: &str) -> Result<Tool> {
        let tool = self.tool(name)?;
        self.execute("DELETE FROM tools WHERE name = ?", [name]).map(|_| tool)
    }

    pub fn tool(&self, name: &str) -> Result<Tool> {
        let found = self.optional("SELECT tool FROM tools WHERE name = ?", [name])?;
        found.map(|(Json(tool),)| tool).ok_or_else(|| {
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
