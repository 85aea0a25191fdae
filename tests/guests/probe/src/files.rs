//! Operations on a `path`.

use std::fs::{self, File};
use std::io::{self, Write};

use serde_json::{Value, json};
use wasip2::filesystem::preopens::get_directories;

use crate::{number, text};

pub fn perform(name: &str, op: &Value, content: &str) -> io::Result<Value> {
    let path = text(op, "path");
    match name {
        "read" => return fs::read_to_string(path).map(Value::from),
        "list" => {
            let names =
                fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            names.sort();
            return Ok(json!(names));
        }
        "write" => fs::write(path, content)?,
        "append" => File::options().create(true).append(true).open(path)?.write_all(content.as_bytes())?,
        "fill" => {
            let mut file = File::create(path)?;
            (0..number(op, "megabytes") as u64).try_for_each(|_| file.write_all(&vec![b'x'; 1_000_000]))?
        }
        "resize" => File::create(path)?.set_len(number(op, "bytes") as u64)?,
        "remove" => fs::remove_file(path)?,
        "mkdir" => fs::create_dir(path)?,
        "rename" => fs::rename(path, text(op, "to"))?,
        "link" => fs::hard_link(path, text(op, "to"))?,
        "symlink" => symlink(text(op, "to"), path)?,
        other => panic!("unknown operation {other}"),
    }
    Ok(Value::Null)
}

/// The standard library has no stable way to make one on WASI.
fn symlink(target: &str, path: &str) -> io::Result<()> {
    let (directory, rest) = get_directories()
        .into_iter()
        .find_map(|(directory, at)| Some((directory, path.strip_prefix(&at)?.strip_prefix('/')?)))
        .ok_or(io::ErrorKind::NotFound)?;
    directory.symlink_at(target, rest).map_err(io::Error::other)
}
