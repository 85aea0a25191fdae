//! Mistakes in a file, each tied to a place in it, and typed decoding that finds them all.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::names::did_you_mean;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Field(String),
    Index(usize),
}

/// The way from a document's root to one of its values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place(pub Vec<Part>);

impl Place {
    pub fn field(mut self, name: &str) -> Self {
        self.0.push(Part::Field(name.to_owned()));
        self
    }

    pub fn index(mut self, index: usize) -> Self {
        self.0.push(Part::Index(index));
        self
    }

    pub fn step(index: usize) -> Self {
        Self::default().field("steps").index(index)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, part)| match part {
            Part::Field(name) if position == 0 => f.write_str(name),
            Part::Field(name) => write!(f, ".{name}"),
            Part::Index(index) => write!(f, "[{index}]"),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub place: Place,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(place: Place, message: impl Into<String>) -> Self {
        Self { place, message: message.into(), hint: None }
    }

    pub fn hint(mut self, hint: impl Into<Option<String>>) -> Self {
        self.hint = hint.into().or(self.hint);
        self
    }

    /// Moves a problem that was found in a part of a document to where that part is.
    pub fn within(mut self, mut outer: Place) -> Self {
        outer.0.append(&mut self.place.0);
        Self { place: outer, ..self }
    }
}

/// The problems found so far. Past a screenful or two, more would only cost time.
#[derive(Debug, Default)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub const MAX: usize = 50;

    pub fn push(&mut self, problem: Problem) {
        if !self.is_full() {
            self.0.push(problem);
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= Self::MAX
    }

    /// Decodes a table. A field with a mistake is reported and left out, so that the rest is checked too.
    pub fn decode<T: DeserializeOwned>(&mut self, mut table: Value, place: impl Fn() -> Place) -> Option<T> {
        if !table.is_object() {
            self.push(Problem::new(place(), format!("expected a table, found {}", kind_of(&table))));
            return None;
        }
        let before = self.0.len();
        while !self.is_full() {
            let error = match serde_path_to_error::deserialize(&table) {
                Ok(decoded) => return Some(decoded),
                Err(error) => error,
            };
            let problem = explain(&error);
            let removed = match problem.place.0.first() {
                Some(Part::Field(field)) => table.as_object_mut()?.shift_remove(field).is_some(),
                _ => false,
            };
            // A field that is missing now is most likely the one just reported.
            if removed || self.0.len() == before {
                self.push(problem.within(place()));
            }
            if !removed {
                break;
            }
        }
        None
    }
}

fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> Problem {
    let parts = error.path().iter().filter_map(|segment| match segment {
        Segment::Seq { index } => Some(Part::Index(*index)),
        Segment::Map { key } | Segment::Enum { variant: key } => Some(Part::Field(key.clone())),
        Segment::Unknown => None,
    });
    let place = Place(parts.collect());
    let message = error.inner().to_string().replace("unknown variant", "unknown value");
    let message = message.replace("a sequence", "a list").replace("a map", "a table");
    match message.split_once(", expected ").filter(|_| message.starts_with("unknown ")) {
        Some((unknown, expected)) => {
            let typed = unknown.split('`').nth(1).unwrap_or_default();
            let close = did_you_mean(typed, expected.split('`').skip(1).step_by(2));
            Problem::new(place, unknown).hint(close.unwrap_or_else(|| format!("expected {expected}")))
        }
        None => Problem::new(place, message),
    }
}

pub fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a table",
    }
}
