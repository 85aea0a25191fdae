//! Running a registered native program: the one door out of the sandbox to native code.

mod guard;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::error::{Code, Error, Result};
use crate::model::effect::{ToolCall, ToolReply};
use crate::model::names::Digest;
use crate::model::tool::Tool;

/// Finds a program as a shell would.
pub fn locate(program: &str, search_path: &str) -> Result<PathBuf> {
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let (found, cause) = match program.contains('/') {
        true => (Some(PathBuf::from(program)).filter(is_executable), "is not an executable file"),
        false => (
            std::env::split_paths(search_path).map(|folder| folder.join(program)).find(is_executable),
            "was not found on PATH",
        ),
    };
    found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
        Error::new(Code::ToolInvalid, format!("`{program}` {cause}"))
            .hint("give the program and each argument as a word of its own")
    })
}

/// This blocks.
pub fn digest_of(path: &Path) -> io::Result<Digest> {
    let mut hasher = Sha256::new();
    io::copy(&mut std::fs::File::open(path)?, &mut hasher)?;
    Ok(Digest(hasher.finalize().into()))
}

/// Refuses a tool whose executable is not the one that was registered. This blocks.
pub fn verify(tool: &Tool) -> Result<()> {
    let cause = match digest_of(&tool.path) {
        Ok(digest) if digest == tool.sha256 => return Ok(()),
        Ok(_) => "has changed since it was registered".to_owned(),
        Err(cause) => format!("cannot be read: {cause}"),
    };
    Err(Error::new(
        Code::ToolChanged,
        format!("the executable of the tool `{}`, {}, {cause}", tool.name, tool.path.display()),
    )
    .hint(format!("if you trust it, register it again: {}", tool.registration())))
}

pub enum Ran {
    Exited(ToolReply),
    /// It exited with this code, having written more than the limit.
    TooLarge(i32),
    NotStarted(io::Error),
    /// It was started, and nothing more is known.
    Lost(String),
}

/// Runs a tool to its end. Dropping the future ends every process that it started, as does the death of this one.
pub async fn run(tool: &Tool, call: &ToolCall, directory: &Path, key: Option<&str>, limit: usize) -> Ran {
    let mut command = tokio::process::Command::new(&tool.path);
    let (argument, text) =
        if tool.stdin { (None, call.argument.as_deref()) } else { (call.argument.as_ref(), None) };
    command.args(&tool.args).args(argument).current_dir(directory);
    command.env_clear().env("PATH", &tool.search_path).envs(key.map(|key| ("STEPWELL_IDEMPOTENCY_KEY", key)));
    command.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(|name| tool.passes(name))));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, _leash) = match guard::spawn(command) {
        Ok(started) => started,
        Err(cause) => return Ran::NotStarted(cause),
    };
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    // A tool need not read its input.
    let feed = async move {
        stdin?.write_all(&[text.unwrap_or_default().as_bytes(), &call.stdin].concat()).await.ok()
    };
    let (_, stdout, stderr, status) =
        tokio::join!(feed, drain(stdout, limit), drain(stderr, limit), child.wait());
    match (status.map(|status| status.code()), stdout, stderr) {
        (Ok(Some(code)), Ok(stdout), Ok(stderr)) if stdout.len().max(stderr.len()) > limit => {
            Ran::TooLarge(code)
        }
        (Ok(Some(exit_code)), Ok(stdout), Ok(stderr)) => Ran::Exited(ToolReply { exit_code, stdout, stderr }),
        (Ok(None), ..) => Ran::Lost("the tool was killed".into()),
        (Err(cause), ..) | (_, Err(cause), _) | (.., Err(cause)) => {
            Ran::Lost(format!("the tool's end was missed: {cause}"))
        }
    }
}

/// Keeps one byte more than the limit, and reads on, so that the tool ends by itself and its outcome is known.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, limit: usize) -> io::Result<Vec<u8>> {
    let mut pipe = pipe.ok_or(io::ErrorKind::BrokenPipe)?;
    let mut kept = Vec::new();
    (&mut pipe).take(limit as u64 + 1).read_to_end(&mut kept).await?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await.map(|_| kept)
}
