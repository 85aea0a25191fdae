//! One CEL expression: what it reads, and its value.

mod budget;
mod survey;
mod values;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::IdedExpr;
use cel::parser::PrattParser;
use cel::{Context, Deadline, Env, ExecutionError};
use serde_json::{Map, Value};

use self::budget::{Budget, MAX_TIME};
use self::survey::{Survey, path_of};
use self::values::{from_cel, to_cel};
use super::problem::Part;

const MAX_BYTES: usize = 4096;
/// The parser and the interpreter recurse, with large frames when they are not optimised. They get a stack of their
/// own when the thread's is short, so that no plan can crash the process.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 256 << 10 } else { 32 << 10 };
const STACK: usize = 128 * STACK_PER_LEVEL;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the string functions are declared once");
    Arc::new(env)
});

/// A value from outside that an expression reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    Input(String),
    AllInputs,
    Step(String),
    /// Such as `item`, or a name that means nothing.
    Local(String),
}

/// The values that expressions can read.
pub trait Scope {
    fn inputs(&self) -> &Map<String, Value>;
    /// A table of the step's `output`, `status` and `error`.
    fn step(&self, id: &str) -> Option<&Value>;
    fn local(&self, name: &str) -> Option<&Value>;
}

#[derive(Debug)]
pub struct Expression {
    pub source: String,
    pub reads: Vec<Read>,
    /// The paths that it follows from those, each with its root.
    paths: Vec<(String, Vec<Part>)>,
    depth: usize,
    tree: IdedExpr,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("an expression is longer than the limit of {MAX_BYTES} bytes"));
        }
        let source = source.trim();
        let mut tree = stacker::maybe_grow(STACK / 16, STACK, || {
            PrattParser::new().enable_optional_syntax(true).parse(source)
        })
        .map_err(|found| {
            let cause = found.errors.first().map_or("", |error| &error.msg);
            format!("`{source}` is not an expression: {cause}")
        })?;
        let mut survey = Survey::default();
        survey.visit(&mut tree, 0).map_err(|cause| format!("in `{source}`: {cause}"))?;
        Ok(Self {
            source: source.to_owned(),
            reads: survey.reads,
            paths: survey.paths,
            depth: survey.deepest,
            tree,
        })
    }

    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Value, String> {
        // A plain path costs only what it selects, however large the value that it selects from.
        if let Some((value, true)) = path_of(&self.tree).and_then(|(root, parts)| {
            follow(scope, root, &parts).map(|(value, used)| (value, used == parts.len()))
        }) {
            return Ok(value.clone());
        }
        stacker::maybe_grow((self.depth + 2) * STACK_PER_LEVEL, STACK, || self.interpret(scope)).map_err(
            |cause| format!("cannot evaluate `{}`: {cause:.500}{}", self.source, self.values_read(scope)),
        )
    }

    /// What the first few paths lead to, as far as they exist.
    fn values_read(&self, scope: &dyn Scope) -> String {
        let shown = self.paths.iter().take(3).filter_map(|(root, parts)| {
            let (value, used) = follow(scope, root, parts)?;
            let path = super::problem::Place([&[Part::Field(root.clone())], &parts[..used]].concat());
            Some(format!("; {path} is {:.200}", value.to_string()))
        });
        shown.collect()
    }

    fn interpret(&self, scope: &dyn Scope) -> Result<Value, String> {
        let (deadline, budget) = (Deadline::after(MAX_TIME), Budget::new());
        let mut context = Context::with_env(ENV.clone());
        context.set_interrupt(&deadline);
        budget.install(&mut context);
        let (mut inputs, mut steps) = (HashMap::new(), HashMap::new());
        for read in &self.reads {
            match read {
                Read::Input(name) => {
                    inputs.extend(scope.inputs().get(name).map(|value| (name.clone(), to_cel(value))))
                }
                Read::AllInputs => {
                    inputs.extend(scope.inputs().iter().map(|(name, value)| (name.clone(), to_cel(value))))
                }
                Read::Step(id) => steps.extend(scope.step(id).map(|step| (id.clone(), to_cel(step)))),
                Read::Local(name) => {
                    context.add_variable_from_value(name, scope.local(name).map_or(cel::Value::Null, to_cel))
                }
            }
        }
        context.add_variable_from_value("inputs", inputs);
        context.add_variable_from_value("steps", steps);
        let value = context.resolve(&self.tree);
        // `||` and `&&` can swallow an error, but not this one.
        budget.check()?;
        match value {
            Ok(value) => from_cel(&value),
            Err(ExecutionError::Interrupted) => Err(budget::too_slow()),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// Follows a path as far as it exists, and says how many of its parts that took.
fn follow<'a>(scope: &'a dyn Scope, root: &str, parts: &[Part]) -> Option<(&'a Value, usize)> {
    let (mut value, mut used) = match (root, parts.first()) {
        ("inputs", Some(Part::Field(name))) => (scope.inputs().get(name)?, 1),
        ("steps", Some(Part::Field(id))) => (scope.step(id)?, 1),
        _ => (scope.local(root)?, 0),
    };
    let inner = |value: &'a Value, part: &Part| match part {
        Part::Field(name) => value.get(name),
        Part::Index(index) => value.get(index),
    };
    while let Some(next) = parts.get(used).and_then(|part| inner(value, part)) {
        (value, used) = (next, used + 1);
    }
    Some((value, used))
}
