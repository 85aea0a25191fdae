//! One CEL expression: what it reads, and its value.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::objects::Key;
use cel::parser::PrattParser;
use cel::{Context, Deadline, Env, ExecutionError};
use serde_json::{Map, Number, Value, json};

use super::problem::Part;

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: usize = 64;
const MAX_TIME: Duration = Duration::from_secs(2);
/// Wraps the range of every comprehension. No expression can spell this name.
const IN_ORDER: &str = "@in_order";
const TYPE_NAMES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional", "string", "type", "uint"];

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
    Output(String),
}

/// The values that expressions can read.
pub trait Scope {
    fn inputs(&self) -> &Map<String, Value>;
    fn output(&self, step: &str) -> Option<&Value>;
}

#[derive(Debug)]
pub struct Expression {
    pub source: String,
    pub reads: Vec<Read>,
    tree: IdedExpr,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("an expression is longer than the limit of {MAX_BYTES} bytes"));
        }
        let source = source.trim();
        let mut tree = PrattParser::new().enable_optional_syntax(true).parse(source).map_err(|found| {
            let cause = found.errors.first().map_or("", |error| &error.msg);
            format!("`{source}` is not an expression: {cause}")
        })?;
        let mut survey = Survey::default();
        survey.visit(&mut tree, 0).map_err(|cause| format!("in `{source}`: {cause}"))?;
        Ok(Self { source: source.to_owned(), reads: survey.reads, tree })
    }

    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Value, String> {
        if let Some(value) = self.look_up(scope) {
            return Ok(value.clone());
        }
        self.interpret(scope).map_err(|cause| {
            let cause: String = cause.chars().take(500).collect();
            format!("cannot evaluate `{}`: {cause}", self.source)
        })
    }

    /// A plain path costs only what it selects, however large the value that it selects from.
    fn look_up<'a>(&self, scope: &'a dyn Scope) -> Option<&'a Value> {
        let (root, parts) = path_of(&self.tree)?;
        let (start, rest) = match (root, parts.as_slice()) {
            ("inputs", [Part::Field(name), rest @ ..]) => (scope.inputs().get(name)?, rest),
            ("steps", [Part::Field(step), _output, rest @ ..]) => (scope.output(step)?, rest),
            _ => return None,
        };
        rest.iter().try_fold(start, |value, part| match part {
            Part::Field(name) => value.get(name),
            Part::Index(index) => value.get(index),
        })
    }

    fn interpret(&self, scope: &dyn Scope) -> Result<Value, String> {
        let mut inputs = HashMap::new();
        let mut steps = HashMap::new();
        for read in &self.reads {
            match read {
                Read::Input(name) => {
                    inputs.extend(scope.inputs().get(name).map(|value| (name.clone(), to_cel(value))))
                }
                Read::AllInputs => {
                    inputs.extend(scope.inputs().iter().map(|(name, value)| (name.clone(), to_cel(value))))
                }
                Read::Output(step) => steps.extend(scope.output(step).map(|output| {
                    (step.clone(), cel::Value::from(HashMap::from([("output", to_cel(output))])))
                })),
            }
        }
        let deadline = Deadline::after(MAX_TIME);
        let mut context = Context::with_env(ENV.clone());
        context.set_interrupt(&deadline);
        context.add_variable_from_value("inputs", inputs);
        context.add_variable_from_value("steps", steps);
        let _declared_once = context.add_function(IN_ORDER, in_order);
        match context.resolve(&self.tree) {
            Ok(value) => from_cel(&value),
            Err(ExecutionError::Interrupted) => Err(format!("it ran for more than {MAX_TIME:?}")),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// A map's keys come in a random order, but a retry must compute the same input and the same key.
fn in_order(range: cel::Value) -> Result<cel::Value, ExecutionError> {
    let cel::Value::Map(map) = range else { return Ok(range) };
    let mut keys: Vec<&Key> = map.map.keys().collect();
    keys.sort();
    Ok(cel::Value::List(Arc::new(keys.into_iter().map(Into::into).collect())))
}

/// Reads `a.b["c"][0]` as its root and its parts.
fn path_of(tree: &IdedExpr) -> Option<(&str, Vec<Part>)> {
    let (operand, part) = match &tree.expr {
        Expr::Ident(name) => return Some((name, Vec::new())),
        Expr::Select(select) if !select.test => (&*select.operand, Part::Field(select.field.clone())),
        Expr::Call(call) if call.func_name == operators::INDEX => match &call.args.get(1)?.expr {
            Expr::Literal(LiteralValue::String(name)) => {
                (&call.args[0], Part::Field(name.inner().to_owned()))
            }
            Expr::Literal(LiteralValue::Int(index)) => {
                (&call.args[0], Part::Index((*index.inner()).try_into().ok()?))
            }
            _ => return None,
        },
        _ => return None,
    };
    let (root, mut parts) = path_of(operand)?;
    parts.push(part);
    Some((root, parts))
}

/// Finds what an expression reads, and puts its comprehensions in order.
#[derive(Default)]
struct Survey {
    reads: Vec<Read>,
    bound: Vec<String>,
}

impl Survey {
    fn visit(&mut self, tree: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested deeper than the limit of {MAX_DEPTH}"));
        }
        if let Some((root, parts)) = path_of(tree) {
            if depth + parts.len() > MAX_DEPTH {
                return Err(format!("it has a path longer than the limit of {MAX_DEPTH}"));
            }
            return self.note(root, &parts);
        }
        let children: Vec<&mut IdedExpr> = match &mut tree.expr {
            Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
            Expr::List(list) => list.elements.iter_mut().collect(),
            Expr::Select(select) => vec![&mut select.operand],
            Expr::Map(map) => (map.entries.iter_mut())
                .flat_map(|entry| match &mut entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                    EntryExpr::StructField(field) => vec![&mut field.value],
                })
                .collect(),
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range, depth + 1)?;
                let args = vec![std::mem::take(&mut each.iter_range)];
                each.iter_range.expr =
                    Expr::Call(CallExpr { func_name: IN_ORDER.into(), target: None, args });
                self.bound.extend([each.iter_var.clone(), each.accu_var.clone()]);
                for part in [&mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result]
                {
                    self.visit(part, depth + 1)?;
                }
                self.bound.truncate(self.bound.len() - 2);
                Vec::new()
            }
            Expr::Struct(_) => return Err("there are no message types; write a map".into()),
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
        };
        children.into_iter().try_for_each(|child| self.visit(child, depth + 1))
    }

    fn note(&mut self, root: &str, parts: &[Part]) -> Result<(), String> {
        let read = match (root, parts) {
            _ if self.bound.iter().any(|name| name == root) || TYPE_NAMES.contains(&root) => return Ok(()),
            ("inputs", [Part::Field(name), ..]) => Read::Input(name.clone()),
            ("inputs", _) => Read::AllInputs,
            ("steps", [Part::Field(step), Part::Field(field), ..]) if field == "output" => {
                Read::Output(step.clone())
            }
            ("steps", _) => {
                return Err(
                    "a step is read as `steps.ID.output`, or `steps[\"ID\"].output` if its id has a `-`"
                        .into(),
                );
            }
            _ => return Err(format!("`{root}` is unknown; an expression can read `inputs` and `steps`")),
        };
        if !self.reads.contains(&read) {
            self.reads.push(read);
        }
        Ok(())
    }
}

/// Whole numbers become CEL's `int`, so that `total + 1` works.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => (number.as_i64().map(cel::Value::Int))
            .or(number.as_u64().map(cel::Value::UInt))
            .unwrap_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default())),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(table) => {
            table.iter().map(|(key, item)| (key.clone(), to_cel(item))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn from_cel(value: &cel::Value) -> Result<Value, String> {
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => json!(flag),
        cel::Value::Int(number) => json!(number),
        cel::Value::UInt(number) => json!(number),
        cel::Value::Float(number) => {
            Number::from_f64(*number).ok_or_else(|| format!("JSON cannot hold {number}"))?.into()
        }
        cel::Value::String(text) => json!(text),
        cel::Value::List(items) => items.iter().map(from_cel).collect::<Result<_, _>>()?,
        cel::Value::Map(map) => {
            let entries = map.map.iter().map(|(key, item)| Ok((key.to_string(), from_cel(item)?)));
            let mut table = entries.collect::<Result<Map<_, _>, String>>()?;
            table.sort_keys();
            table.into()
        }
        other => return Err(format!("JSON cannot hold a value of type {}", other.type_of())),
    })
}
