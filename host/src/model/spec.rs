//! A plan as it is written. The comments on fields are also the text of the plan's JSON Schema.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grants::Grants;
use super::inputs::InputSpec;
use super::is_default;
use super::limits::LimitsSpec;
use super::metrics::Gate;
use super::names::{ModuleRef, Name};
use super::units::{Rate, Span};

/// Declares a table whose fields after `;` may be left out, and are then left out of its stored form too.
macro_rules! table {
    ($(#[$meta:meta])* $name:ident { $($(#[$must_meta:meta])* $must:ident: $must_type:ty),*; $($(#[$may_meta:meta])* $may:ident: $may_type:ty,)+ }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a table")]
        $(#[$meta])*
        pub struct $name {
            $($(#[$must_meta])* pub $must: $must_type,)*
            $($(#[$may_meta])* #[serde(default, skip_serializing_if = "is_default")] pub $may: $may_type,)+
        }

        impl $name {
            #[allow(dead_code, clippy::new_without_default, reason = "not every table is built in code")]
            pub fn new($($must: $must_type),*) -> Self {
                Self { $($must,)* $($may: Default::default(),)+ }
            }
        }
    };
}

table! {
    /// All of a plan but its steps.
    PlanHead {
        ;
        /// Runs of one name and the same inputs are the same job. It defaults to the file's name.
        name: Option<String>,
        description: Option<String>,
        inputs: IndexMap<Name, InputSpec>,
        /// Labels that `compare` selects runs by.
        tags: Vec<String>,
        /// How long after its submission a run fails.
        deadline: Option<Span>,
        /// The run's result. It can read every step.
        output: Option<Value>,
    }
}

table! {
    StepSpec {
        id: Name;
        /// A registered name, `name@sha256:…` or `sha256:…`; never a path or a URL.
        module: Option<ModuleRef>,
        description: Option<String>,
        /// Source that defines `main(input)`, for the module `python` or `javascript`.
        script: Option<String>,
        /// Instead of a module: a durable timer.
        sleep: Option<Span>,
        /// Instead of a module: the name of a signal, whose data is the output.
        wait_for: Option<Name>,
        /// How long `wait_for` waits before the step fails.
        timeout: Option<Span>,
        /// The steps to wait for. Left out, it is the step above; `[]` starts it at once.
        needs: Option<Vec<Name>>,
        /// The step is skipped unless this is true.
        r#if: Option<Value>,
        /// A list. The step runs once for each `item`, and its output is the list of theirs.
        for_each: Option<Value>,
        /// How many items run at once. The default is 32.
        concurrency: Option<std::num::NonZeroU32>,
        /// Whether no further item starts once one has failed. The default is true.
        fail_fast: Option<bool>,
        /// Runs the step again, with a new journal, until a condition holds.
        repeat: Option<Repeat>,
        /// A failure does not fail the run. An outcome that is in doubt still stops it.
        continue_on_error: bool,
        /// Goes to stdin: a string as it is, anything else as JSON.
        input: Option<Value>,
        args: Vec<Value>,
        env: BTreeMap<String, Value>,
        stdout: Stdout,
        /// Owns the lease, the journal and the result, for every run that uses it.
        key: Option<String>,
        on_conflict: OnConflict,
        retry: Retry,
        limits: LimitsSpec,
        /// A limit that this step shares with every other that names it, in any run.
        throttle: Option<Throttle>,
        grants: Grants,
        /// Paths, as the step names them, that must exist when it ends.
        outputs: Vec<String>,
        /// A person approves the step, with its input, before it starts.
        approve: bool,
        /// Numbers to pick from the step's `output`.
        metrics: BTreeMap<String, Value>,
        /// The step fails without starting unless the run's metrics pass all of these.
        gates: Vec<Gate>,
        /// Compensates for this step if the run fails or is cancelled later. It can read the step's `output`.
        undo: Option<Box<UndoSpec>>,
        #[schemars(skip)]
        agent: Option<Box<AgentSpec>>,
    }
}

table! {
    UndoSpec {
        module: ModuleRef;
        script: Option<String>,
        input: Option<Value>,
        args: Vec<Value>,
        env: BTreeMap<String, Value>,
        stdout: Stdout,
        retry: Retry,
        limits: LimitsSpec,
        grants: Grants,
    }
}

impl UndoSpec {
    pub fn as_step(&self, id: Name) -> StepSpec {
        let Self { module, script, input, args, env, stdout, retry, limits, grants } = self.clone();
        StepSpec {
            module: Some(module),
            script,
            input,
            args,
            env,
            stdout,
            retry,
            limits,
            grants,
            ..StepSpec::new(id)
        }
    }
}

table! {
    Repeat {
        /// A condition on the round's `output`.
        until: Value,
        /// The step fails if the condition is still false after this many rounds.
        max: std::num::NonZeroU32;
        /// The pause between rounds.
        every: Option<Span>,
    }
}

table! {
    Throttle {
        name: Name;
        /// How many attempts may run at once.
        concurrency: Option<std::num::NonZeroU32>,
        /// How often an attempt may start, such as `"10/s"`.
        rate: Option<Rate>,
    }
}

table! {
    /// A step of `stepwell check`: a failed try starts a new round. No plan file can have this, since it reaches
    /// a folder without a grant.
    AgentSpec {
        folder: PathBuf,
        max_tries: u32;
        required_outputs: Vec<String>,
        delay: Option<Span>,
    }
}

impl StepSpec {
    /// How many rounds the step has, and the pause between them.
    pub fn rounds(&self) -> Option<(u32, Option<Span>)> {
        let agent = self.agent.as_ref().map(|agent| (agent.max_tries, agent.delay));
        agent.or(self.repeat.as_ref().map(|repeat| (repeat.max.get(), repeat.every)))
    }

    pub fn lanes(&self) -> u32 {
        self.concurrency.map_or(32, |lanes| lanes.get())
    }
}

/// How a plain command's output is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stdout {
    #[default]
    Text,
    Json,
}

/// What a step does when its key is bound to another input or destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    #[default]
    Refuse,
    Reuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { attempts = 3, backoff = \"1s\" }")]
pub struct Retry {
    /// In all, the first one included.
    pub attempts: u32,
    /// The first pause. Each further one is twice as long.
    pub backoff: Span,
    pub max_backoff: Span,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 3, backoff: Span::secs(1), max_backoff: Span::secs(300) }
    }
}

impl Retry {
    /// The pause after `failures` failures: doubled each time, and stretched by up to a half for a `jitter` of 1.
    pub fn delay_ms(&self, failures: u32, jitter: f64) -> i64 {
        let doubled = self.backoff.millis().saturating_mul(1 << failures.saturating_sub(1).min(30));
        let capped = doubled.min(self.max_backoff.max(self.backoff).millis());
        (capped as f64 * (1.0 + jitter / 2.0)) as i64
    }
}
