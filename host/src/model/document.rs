//! A TOML or JSON file as one kind of value, with errors that give a line and a column.

use std::collections::HashMap;
use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::problem::{Part, Place, Problems};
use super::units::Size;
use crate::error::{Code, Error, Result};

pub const MAX_SIZE: Size = Size::mib(64);
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Toml,
    Json,
}

#[derive(Clone, Debug)]
pub struct Document {
    /// What errors call the file.
    name: String,
    text: String,
    format: Format,
    /// The code of every error in it.
    code: Code,
}

impl Document {
    pub fn new(name: String, bytes: Vec<u8>, format: Format, code: Code) -> Result<Self> {
        if bytes.len() > MAX_SIZE.bytes() {
            return Err(Error::new(code, format!("{name} is larger than the limit of {MAX_SIZE}"))
                .hint("put bulky data in a file, and grant its directory"));
        }
        let mut text = String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = good.split(|byte| *byte == b'\n').count();
            Error::new(code, format!("{name}:{line}: this is not UTF-8 text")).hint("save the file as UTF-8")
        })?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        // A multi-line string must not depend on the system that saved the file.
        if text.contains('\r') {
            text = text.replace("\r\n", "\n");
        }
        Ok(Self { name, text, format, code })
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn into_text(self) -> (String, Format) {
        (self.text, self.format)
    }

    pub fn parse(&self) -> Result<Value> {
        match self.format {
            Format::Json => parse_json(&self.text).map_err(|error| {
                let message = error.to_string();
                let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
                Error::new(self.code, format!("{}:{}:{}: {cause}", self.name, error.line(), error.column()))
                    .hint("JSON needs double quotes, and allows no comments or trailing commas")
            }),
            Format::Toml => from_toml(self.toml()?, 0).map_err(|(offset, cause)| self.error(offset, &cause)),
        }
    }

    /// Parses and decodes a file that needs no further checks.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        let mut problems = Problems::default();
        let decoded = problems.decode(self.parse()?, Place::default);
        self.report(problems)?;
        decoded.ok_or_else(|| Error::internal("a file was refused without a reason"))
    }

    /// Turns problems into one error that locates each, in the order of the file.
    pub fn report(&self, problems: Problems) -> Result<()> {
        if problems.0.is_empty() {
            return Ok(());
        }
        let toml = if self.format == Format::Toml { Some(self.toml()?) } else { None };
        let locate = |place: &Place| match &toml {
            Some(root) => offset_in_toml(root, &place.0),
            None => offset_in_json(&self.text, &place.0),
        };
        let mut located: Vec<_> =
            problems.0.into_iter().map(|problem| (locate(&problem.place), problem)).collect();
        located.sort_by_key(|(offset, _)| *offset);
        Error::all(located.into_iter().map(|(offset, problem)| {
            let separator = if problem.place.0.is_empty() { "" } else { ": " };
            let cause = format!("{}{separator}{}", problem.place, problem.message);
            Error { hint: problem.hint, ..self.error(offset, &cause) }
        }))
    }

    fn toml(&self) -> Result<Spanned<DeValue<'_>>> {
        let table = DeTable::parse(&self.text).map_err(|error| {
            self.error(error.span().map_or(0, |span| span.start), error.message())
                .hint("in TOML, text needs straight quotes, as in `id = \"pay\"`, and a key can be set once")
        })?;
        Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
    }

    fn error(&self, offset: usize, cause: &str) -> Error {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        Error::new(self.code, format!("{}:{line}:{column}: {cause}", self.name))
    }
}

/// As [`Document::report`], for a value that has no text to point into.
pub fn report(problems: Problems, code: Code) -> Result<()> {
    Error::all(problems.0.into_iter().map(|problem| {
        let error = Error { hint: problem.hint, ..Error::new(code, problem.message) };
        if problem.place.0.is_empty() { error } else { error.at(problem.place) }
    }))
}

fn too_deep() -> String {
    format!("nested deeper than the limit of {MAX_DEPTH}")
}

fn from_toml(value: Spanned<DeValue<'_>>, depth: usize) -> Result<Value, (usize, String)> {
    let offset = value.span().start;
    if depth > MAX_DEPTH {
        return Err((offset, too_deep()));
    }
    Ok(match value.into_inner() {
        DeValue::String(text) => text.into_owned().into(),
        DeValue::Boolean(flag) => flag.into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_err(|_| (offset, format!("{number} does not fit in 64 bits; put it in quotes")))?
            .into(),
        DeValue::Float(number) => (number.as_str().parse().ok().and_then(Number::from_f64))
            .ok_or_else(|| (offset, format!("{number} is not a number that JSON can hold")))?
            .into(),
        DeValue::Array(items) => {
            items.into_iter().map(|item| from_toml(item, depth + 1)).collect::<Result<_, _>>()?
        }
        DeValue::Table(table) => table
            .into_iter()
            .map(|(key, item)| Ok((key.into_inner().into_owned(), from_toml(item, depth + 1)?)))
            .collect::<Result<Map<_, _>, _>>()?
            .into(),
    })
}

/// Where the deepest part of `parts` that exists begins.
fn offset_in_toml(value: &Spanned<DeValue<'_>>, parts: &[Part]) -> usize {
    let inner = parts.split_first().and_then(|(part, rest)| match part {
        Part::Field(name) => Some((value.get_ref().get(name.as_str())?, rest)),
        Part::Index(index) => Some((value.get_ref().get(*index)?, rest)),
    });
    inner.map_or(value.span().start, |(inner, rest)| offset_in_toml(inner, rest))
}

fn offset_in_json(whole: &str, parts: &[Part]) -> usize {
    let mut text = whole.trim_start();
    for part in parts {
        let inner = match part {
            Part::Field(name) => serde_json::from_str::<HashMap<String, &RawValue>>(text)
                .ok()
                .and_then(|mut all| all.remove(name)),
            Part::Index(index) => {
                serde_json::from_str::<Vec<&RawValue>>(text).ok().and_then(|all| all.get(*index).copied())
            }
        };
        let Some(inner) = inner else { break };
        text = inner.get();
    }
    text.as_ptr().addr() - whole.as_ptr().addr()
}

/// Parses JSON that a person wrote. A repeated key is refused: a reader would see one value and get the other.
pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = Strict { depth: 0 }.deserialize(&mut deserializer)?;
    deserializer.end().map(|()| value)
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom(too_deep()));
        }
        deserializer.deserialize_any(Strict { depth: self.depth + 1 })
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> { Ok(value.into()) })+
    };
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut table = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if table.contains_key(&key) {
                return Err(de::Error::custom(format!("the key `{key}` is given twice")));
            }
            table.insert(key, entries.next_value_seed(self)?);
        }
        Ok(table.into())
    }
}

/// Refuses a result that could not be read back once it stands inside a list of items, or a step's record.
pub fn check_depth(value: &Value) -> Result<()> {
    const MAX: usize = 100;
    fn fits(value: &Value, left: usize) -> bool {
        match value {
            Value::Array(items) => left > 0 && items.iter().all(|item| fits(item, left - 1)),
            Value::Object(table) => left > 0 && table.values().all(|item| fits(item, left - 1)),
            _ => true,
        }
    }
    if fits(value, MAX) {
        Ok(())
    } else {
        Err(Error::new(Code::OutputInvalid, format!("the value is nested deeper than the limit of {MAX}")))
    }
}
