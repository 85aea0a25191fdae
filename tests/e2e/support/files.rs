//! Steps that write, and what they leave on disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{Scene, With, op};

pub fn file(name: &str, path: &str) -> Value {
    op(name).with("path", path)
}

pub fn put(path: &str, text: &str) -> Value {
    file("write", path).with("text", text)
}

pub fn append(path: &str, text: &str) -> Value {
    file("append", path).with("text", text)
}

/// Everything under a directory, hidden names too, as sorted lines: `dir/`, `file=content`, `link->target`.
pub fn tree(root: &Path) -> Vec<String> {
    let mut lines = BTreeMap::new();
    let mut pending = vec![root.to_owned()];
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
            let (path, kind) = (entry.path(), entry.file_type().unwrap());
            let content = if kind.is_dir() {
                pending.push(path.clone());
                "/".to_owned()
            } else if kind.is_symlink() {
                format!("->{}", path.read_link().unwrap().display())
            } else {
                format!("={}", String::from_utf8_lossy(&fs::read(&path).unwrap()))
            };
            lines.insert(path.strip_prefix(root).unwrap().display().to_string(), content);
        }
    }
    lines.into_iter().map(|(path, content)| path + &content).collect()
}

impl Scene {
    /// A scene whose policy also allows writing to `data`.
    pub fn writable() -> Self {
        let scene = Self::new();
        scene.policy(&scene.allowance().replace("/data' }", "/data', write = true }"));
        scene
    }

    /// A `probe` step that may write to `/data`.
    pub fn writer(&self, id: &str, ops: impl IntoIterator<Item = Value>) -> Value {
        self.probe(id, ops).with("grants.dirs.0.write", true)
    }

    pub fn data(&self) -> Vec<String> {
        tree(&self.dir.join("data"))
    }
}
