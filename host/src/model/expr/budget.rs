//! Bounds on an evaluation. The survey routes everything that builds a value through these functions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use cel::extractors::Arguments;
use cel::objects::Key;
use cel::{Context, ExecutionError, Value};

use crate::model::units::Size;

pub const MAX_TIME: Duration = Duration::from_secs(2);
const MAX_BUILT: Size = Size::mib(128);

// No expression can spell these names.
pub const IN_ORDER: &str = "@in_order";
pub const CHARGE: &str = "@charge";
/// These can return far more than they are given, so they are charged before they run.
pub const GROWING: [(&str, &str); 3] = [("replace", "@replace"), ("join", "@join"), ("split", "@split")];

type Outcome = Result<Value, ExecutionError>;

#[derive(Clone)]
pub struct Budget {
    built: Arc<AtomicUsize>,
    started: Instant,
}

pub fn too_slow() -> String {
    format!("it ran for more than {MAX_TIME:?}")
}

impl Budget {
    pub fn new() -> Self {
        Self { built: Arc::default(), started: Instant::now() }
    }

    pub fn install(&self, context: &mut Context<'_, '_>) {
        let [charged, replaced, joined, split] = std::array::from_fn(|_| self.clone());
        let _each_is_declared_once = [
            context.add_function(IN_ORDER, in_order),
            context.add_function(CHARGE, move |value: Value| {
                charged.spend(size_of_value(&value)).map(|()| value)
            }),
            context.add_function(GROWING[0].1, move |Arguments(args): Arguments| replaced.replace(&args)),
            context.add_function(GROWING[1].1, move |Arguments(args): Arguments| joined.join(&args)),
            context.add_function(GROWING[2].1, move |Arguments(args): Arguments| split.split(&args)),
        ];
    }

    pub fn check(&self) -> Result<(), String> {
        match self.built.load(Ordering::Relaxed) > MAX_BUILT.bytes() {
            true => Err(format!("it built more than {MAX_BUILT} of values")),
            false if self.started.elapsed() > MAX_TIME => Err(too_slow()),
            false => Ok(()),
        }
    }

    fn spend(&self, bytes: usize) -> Result<(), ExecutionError> {
        self.built.fetch_add(bytes.min(MAX_BUILT.bytes() + 1), Ordering::Relaxed);
        self.check().map_err(|_| ExecutionError::Interrupted)
    }

    fn replace(&self, args: &[Value]) -> Outcome {
        let [Value::String(text), Value::String(old), Value::String(new)] = args else {
            return Err(misused("text.replace(old, new)"));
        };
        self.spend(text.len().saturating_add(text.matches(old.as_str()).count().saturating_mul(new.len())))?;
        Ok(text.replace(old.as_str(), new).into())
    }

    fn join(&self, args: &[Value]) -> Outcome {
        let (items, separator) = match args {
            [Value::List(items)] => (items, ""),
            [Value::List(items), Value::String(separator)] => (items, separator.as_str()),
            _ => return Err(misused("texts.join(separator)")),
        };
        let texts =
            items.iter().map(|item| if let Value::String(text) = item { Some(text.as_str()) } else { None });
        let texts: Vec<&str> =
            texts.collect::<Option<_>>().ok_or_else(|| misused("texts.join(separator)"))?;
        self.spend(size_of_value(&args[0]).saturating_add(items.len().saturating_mul(separator.len())))?;
        Ok(texts.join(separator).into())
    }

    fn split(&self, args: &[Value]) -> Outcome {
        let [Value::String(text), Value::String(separator)] = args else {
            return Err(misused("text.split(separator)"));
        };
        let pieces =
            || text.split(separator.as_str()).filter(|piece| !(separator.is_empty() && piece.is_empty()));
        self.spend(text.len() + pieces().count() * PER_VALUE)?;
        Ok(Value::List(Arc::new(pieces().map(Into::into).collect())))
    }
}

fn misused(form: &str) -> ExecutionError {
    ExecutionError::function_error(form, "it takes only strings")
}

const PER_VALUE: usize = 48;

fn size_of_value(value: &Value) -> usize {
    PER_VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(items) => items.iter().map(size_of_value).sum(),
            Value::Map(map) => {
                map.map.iter().map(|(key, item)| size_of_value(&key.into()) + size_of_value(item)).sum()
            }
            _ => 0,
        }
}

/// A map's keys come in a random order, but a retry must compute the same input and the same key.
fn in_order(range: Value) -> Outcome {
    let Value::Map(map) = range else { return Ok(range) };
    let mut keys: Vec<&Key> = map.map.keys().collect();
    keys.sort();
    Ok(Value::List(Arc::new(keys.into_iter().map(Into::into).collect())))
}
