//! `stepwell new`, `build`, `test` and `runtime`.

use std::path::PathBuf;

use clap::Subcommand;
use console::style;
use serde_json::json;
use stepwell::authoring::{Cases, Language, Project, Runtime, Verdict};
use stepwell::{Code, Error, Result};

use super::output::{count, note, one_line, safe};
use super::{Exit, Session};

#[derive(Subcommand)]
pub enum AuthoringCommand {
    /// Start a step project, with a test case and a plan
    New {
        /// A new or empty folder; the module is named after it
        dir: PathBuf,
        #[arg(long)]
        lang: Language,
    },
    /// Build a step project, register it under its folder's name, and print its digest
    Build {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Also write the module to this file
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Register it even if it asks for more than the version before
        #[arg(long, short)]
        yes: bool,
    },
    /// Build a step project and run its cases.toml, with no network, replaying every effect
    Test {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Set up the modules that run scripts
    #[command(subcommand)]
    Runtime(RuntimeCommand),
}

#[derive(Subcommand)]
pub enum RuntimeCommand {
    /// Build and register the module that runs a language's scripts, and print its digest
    Add { runtime: Runtime },
}

impl Session {
    pub(super) async fn author(&self, command: AuthoringCommand) -> Result<Exit> {
        match command {
            AuthoringCommand::New { dir, lang } => {
                let project = Project::create(&dir, lang)?;
                let dir = one_line(&dir.to_string_lossy());
                self.output.result(&project, || {
                    let next = format!(
                        "stepwell test {dir}\n  stepwell build {dir}\n  stepwell run {dir}/plan.toml"
                    );
                    format!("Created the step `{}`. Next:\n  {next}", project.name)
                })?;
            }
            AuthoringCommand::Build { dir, out, yes } => {
                let project = Project::open(&dir)?;
                let wasm = self.build(&project).await?;
                let added = self.register(project.name, wasm.clone(), None, yes).await?;
                if let Some(out) = out {
                    std::fs::write(&out, wasm).map_err(|cause| {
                        Error::new(Code::FileUnreadable, format!("cannot write {}: {cause}", out.display()))
                            .hint("the module is registered; give `--out` a file in a folder that exists")
                    })?;
                }
                self.output.result(&added, || added.module.digest.to_string())?;
            }
            AuthoringCommand::Test { dir } => return self.test(&Project::open(&dir)?).await,
            AuthoringCommand::Runtime(RuntimeCommand::Add { runtime }) => {
                self.say(&format!("Building the `{}` runtime. This can take a minute.", runtime.name()));
                let wasm = runtime.build(&self.toolchains()?).await?;
                let added = self.register(runtime.name(), wasm, None, false).await?;
                self.output.result(&added, || added.module.digest.to_string())?;
            }
        }
        Ok(Exit::Done)
    }

    async fn build(&self, project: &Project) -> Result<Vec<u8>> {
        self.say(&format!("Building `{}`.", project.name));
        project.build(&self.toolchains()?).await
    }

    async fn test(&self, project: &Project) -> Result<Exit> {
        let verdicts = Cases::read(project)?.run(self.build(project).await?).await?;
        let failed = verdicts.iter().filter(|verdict| !verdict.passed).count();
        let passed = verdicts.len() - failed;
        self.output.result(&json!({"passed": passed, "failed": failed, "cases": verdicts}), || {
            format!("{}\n{passed} passed, {failed} failed", verdicts.iter().map(describe).collect::<String>())
        })?;
        Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
    }

    /// Where the compilers are kept. It is on this machine, also when the module goes to a server.
    fn toolchains(&self) -> Result<PathBuf> {
        self.home().map_or_else(|_| stepwell::Stepwell::default_home(), |home| Ok(home.home_path().into()))
    }

    fn say(&self, line: &str) {
        if !self.output.json {
            note(line);
        }
    }
}

fn describe(verdict: &Verdict) -> String {
    let mark = if verdict.passed { style("✓").green() } else { style("✗").red() };
    let replays = match verdict.replays {
        0 => String::new(),
        replays => format!(" ({}, {})", count(verdict.effects, "effect"), count(replays, "replay")),
    };
    let indented =
        |text: &str, by: &str| safe(text).lines().map(|line| format!("{by}{line}\n")).collect::<String>();
    let problems: String = verdict.problems.iter().map(|problem| indented(problem, "    ")).collect();
    format!("{mark} {}{replays}\n{problems}{}", one_line(&verdict.name), indented(&verdict.log, "    | "))
}
