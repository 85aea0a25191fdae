//! What a state file says. Fields that are not named here are the agent's own, and are kept.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::error::{Code, Error, Result};
use crate::model::document::{Document, Format};
use crate::model::names::{Digest, Name, did_you_mean};
use crate::model::problem::{Place, Problem, Problems};
use crate::model::units::Span;

pub const MARKER: &str = "stepwell";
const MAX_DELAY_MINUTES: f64 = 365.0 * 24.0 * 60.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Stage {
    #[default]
    Pending,
    InProgress,
    Done,
    Failed,
}

/// A queued step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub instruction: String,
    pub required_outputs: Vec<String>,
    pub idempotent: bool,
}

impl Task {
    /// What the run calls it.
    pub fn name(&self) -> String {
        if self.id.parse::<Name>().is_ok() {
            return self.id.clone();
        }
        let words = self.id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let readable: String = words.flat_map(|word| word.chars().chain(['-'])).take(40).collect();
        format!("{readable}{:.12}", Digest::of(&self.id).hex())
    }
}

/// An entry of `stepRuns`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub status: Stage,
    pub tries: u32,
    pub error: Option<String>,
}

/// Which view of which run the file was before anyone edited it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Marker {
    pub run: String,
    pub plan: Digest,
    /// Those among `blockers` that are not the agent's.
    pub blockers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    step_queue: Vec<String>,
    #[serde(default)]
    plan: Outline,
    #[serde(default)]
    current_step: usize,
    #[serde(default)]
    step_runs: Map<String, Value>,
    #[serde(default)]
    step_delay_minutes: f64,
    status: Option<Overall>,
    #[serde(default)]
    blockers: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "a table with `steps`")]
struct Outline {
    steps: Option<Map<String, Value>>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Overall {
    InProgress,
    Done,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    instruction: String,
    #[serde(rename = "requiredOutputs")]
    outputs: Vec<String>,
    required_outputs: Vec<String>,
    idempotent: bool,
}

pub struct StateFile {
    document: Document,
    pub bytes: Vec<u8>,
    pub value: Value,
    pub queue: Vec<String>,
    pub definitions: Map<String, Value>,
    /// The queue, with each id once.
    pub tasks: Vec<Task>,
    /// Where each id is first queued.
    positions: HashMap<String, usize>,
    entries: HashMap<String, Entry>,
    current: usize,
    finished: bool,
    pub delay: Option<Span>,
    pub blockers: Vec<Value>,
    pub marker: Option<Marker>,
}

impl StateFile {
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let document = Document::new(name.to_owned(), bytes.clone(), Format::Json, Code::StateInvalid)?;
        let value = document.parse().map_err(|error| match bytes.trim_ascii().last() {
            None => Error::new(Code::StateInvalid, format!("{name} is empty")).hint(HALF_WRITTEN),
            Some(_) if error.message.contains("EOF") => error.hint(HALF_WRITTEN),
            Some(_) => error,
        })?;
        let mut problems = Problems::default();
        let Some(head) = problems.decode::<Head>(tidied(&value), Place::default) else {
            return Err(report(&document, problems).expect_err("what is not decoded has a problem"));
        };
        let definitions = head.plan.steps.unwrap_or_default();
        let (mut tasks, mut positions, mut entries) = (Vec::new(), HashMap::new(), HashMap::new());
        for (position, id) in head.step_queue.iter().enumerate() {
            if *positions.entry(id.clone()).or_insert(position) != position {
                continue;
            }
            let Definition { instruction, outputs, required_outputs, idempotent } =
                part(&definitions, id, definition_place(id), &mut problems);
            let required_outputs = [outputs, required_outputs].concat();
            tasks.push(Task { id: id.clone(), instruction, required_outputs, idempotent });
            let place = Place::default().field("stepRuns").field(id);
            entries.insert(id.clone(), part(&head.step_runs, id, place, &mut problems));
        }
        let minutes = head.step_delay_minutes;
        if !(0.0..=MAX_DELAY_MINUTES).contains(&minutes) {
            let message = format!("{minutes} is not from 0 to {MAX_DELAY_MINUTES} minutes");
            problems.push(Problem::new(Place::default().field("stepDelayMinutes"), message));
        }
        report(&document, problems)?;
        let delay = Duration::from_millis((minutes * 60_000.0).round() as u64);
        Ok(Self {
            marker: Marker::deserialize(&value[MARKER]).ok(),
            queue: head.step_queue,
            current: head.current_step,
            finished: head.status == Some(Overall::Done),
            delay: (!delay.is_zero()).then_some(Span(delay)),
            blockers: head.blockers,
            document,
            bytes,
            value,
            definitions,
            tasks,
            positions,
            entries,
        })
    }

    /// Of all that decides what the agent is asked.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(json!(self.tasks).to_string())
    }

    pub fn entry(&self, id: &str) -> Entry {
        self.entries.get(id).cloned().unwrap_or_default()
    }

    /// Whether the file has a queued step as done: by its entry, by `currentStep` or by its own `status`.
    pub fn shows_done(&self, id: &str) -> bool {
        let passed = |position: &usize| self.finished || *position < self.current;
        self.entry(id).status == Stage::Done || self.positions.get(id).is_some_and(passed)
    }

    /// Refuses the file if one of these steps would send an empty prompt.
    pub fn require_instructions<'a>(&self, tasks: impl Iterator<Item = &'a Task>) -> Result<()> {
        let mut problems = Problems::default();
        for Task { id, .. } in tasks.filter(|task| task.instruction.trim().is_empty()) {
            problems.push(match self.positions.get(id).filter(|_| !self.definitions.contains_key(id)) {
                Some(position) => Problem::new(
                    Place::default().field("stepQueue").index(*position),
                    format!("`{id}` is queued, and has no definition in `plan.steps`"),
                )
                .hint("define it, or take it out of the queue".to_owned())
                .hint(did_you_mean(id, self.definitions.keys().map(String::as_str))),
                None => Problem::new(definition_place(id), "the step has no `instruction`")
                    .hint("say there what the agent is to do".to_owned()),
            });
        }
        report(&self.document, problems)
    }

    /// The text of `next`. A field that has not changed keeps its spelling, and so a number all of its digits.
    pub fn text_of(&self, next: &Value) -> Vec<u8> {
        let text = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let spelt: IndexMap<String, &RawValue> = serde_json::from_slice(text).unwrap_or_default();
        let fields = next.as_object().into_iter().flatten().map(|(key, value)| {
            let text = match spelt.get(key).filter(|_| self.value[key] == *value) {
                Some(kept) => kept.get().replace("\r\n", "\n"),
                None => format!("{value:#}").replace('\n', "\n  "),
            };
            format!("  {}: {text}", json!(key))
        });
        format!("{{\n{}\n}}\n", fields.collect::<Vec<_>>().join(",\n")).into_bytes()
    }
}

const HALF_WRITTEN: &str = "it looks half-written, and was left as it is; finish it or restore a copy, and no finished step runs again";

fn definition_place(id: &str) -> Place {
    Place::default().field("plan").field("steps").field(id)
}

fn report(document: &Document, mut problems: Problems) -> Result<()> {
    for problem in &mut problems.0 {
        problem.hint.get_or_insert_with(|| "mend the file, which was left as it is".to_owned());
    }
    document.report(problems)
}

/// Decodes what a table has for a step. Nothing is the default.
fn part<T: Default + serde::de::DeserializeOwned>(
    table: &Map<String, Value>,
    id: &str,
    place: Place,
    problems: &mut Problems,
) -> T {
    let given = table.get(id).filter(|value| !value.is_null());
    given.and_then(|value| problems.decode(tidied(value), || place.clone())).unwrap_or_default()
}

/// A field that is null is one that is left out, and `1.0` is a whole number.
fn tidied(table: &Value) -> Value {
    let Some(fields) = table.as_object() else { return table.clone() };
    let whole = |value: &Value| value.as_f64().filter(|number| *number == f64::from(*number as u32));
    let given = fields.iter().filter(|(_, value)| !value.is_null());
    given
        .map(|(key, value)| (key, whole(value).map_or_else(|| value.clone(), |number| json!(number as u32))))
        .collect()
}
