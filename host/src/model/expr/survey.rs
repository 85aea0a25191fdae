//! One pass over a parsed expression: it finds what is read and what cannot work, and adds the bounds.

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::budget::{CHARGE, GROWING, IN_ORDER};
use super::{ENV, Read};
use crate::model::problem::Part;

const MAX_DEPTH: usize = 64;
const TYPE_NAMES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional", "string", "type", "uint"];

/// Reads `a.b["c"][0]` as its root and its parts.
pub(super) fn path_of(tree: &IdedExpr) -> Option<(&str, Vec<Part>)> {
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

#[derive(Default)]
pub(super) struct Survey {
    pub reads: Vec<Read>,
    pub paths: Vec<(String, Vec<Part>)>,
    pub deepest: usize,
    bound: Vec<String>,
}

fn wrap(tree: &mut IdedExpr, function: &str) {
    let args = vec![std::mem::take(tree)];
    tree.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args });
}

impl Survey {
    pub fn visit(&mut self, tree: &mut IdedExpr, depth: usize) -> Result<(), String> {
        let path = path_of(tree);
        if depth + path.as_ref().map_or(0, |(_, parts)| parts.len()) > MAX_DEPTH {
            return Err(format!("it is nested deeper than the limit of {MAX_DEPTH}"));
        }
        self.deepest = self.deepest.max(depth + path.as_ref().map_or(0, |(_, parts)| parts.len()));
        if let Some((root, parts)) = path {
            return self.note(root, parts);
        }
        let mut stored = |tree: &mut IdedExpr| self.visit(tree, depth + 1).map(|()| wrap(tree, CHARGE));
        match &mut tree.expr {
            Expr::Call(call) => {
                if self.call(call, depth)? {
                    wrap(tree, CHARGE);
                }
                Ok(())
            }
            Expr::List(list) => list.elements.iter_mut().try_for_each(stored),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => stored(&mut entry.key).and_then(|()| stored(&mut entry.value)),
                EntryExpr::StructField(field) => stored(&mut field.value),
            }),
            Expr::Select(select) => self.visit(&mut select.operand, depth + 1),
            Expr::Comprehension(each) => self.comprehension(each, depth),
            Expr::Struct(_) => Err("there are no message types; write a map".into()),
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    /// Says whether the result must be charged.
    fn call(&mut self, call: &mut CallExpr, depth: usize) -> Result<bool, String> {
        call.target
            .as_deref_mut()
            .into_iter()
            .chain(&mut call.args)
            .try_for_each(|child| self.visit(child, depth + 1))?;
        let name = call.func_name.clone();
        if let Some((_, bounded)) = GROWING.iter().find(|(growing, _)| *growing == name) {
            call.args.splice(..0, call.target.take().map(|target| *target));
            call.func_name = (*bounded).into();
            return Ok(false);
        }
        // `format` can be asked for any number of digits.
        let is_known = name != "format"
            && (ENV.function(&name).is_some() || ENV.function(&format!("optional.{name}")).is_some());
        if name.starts_with(char::is_alphabetic) && !is_known {
            return Err(format!("there is no function `{name}`"));
        }
        // What a comprehension collects was charged element by element.
        let collects = |first: &IdedExpr| matches!(&first.expr, Expr::Ident(name) if name.starts_with('@'));
        Ok(name == operators::ADD && !call.args.first().is_some_and(collects))
    }

    fn comprehension(&mut self, each: &mut ComprehensionExpr, depth: usize) -> Result<(), String> {
        self.visit(&mut each.iter_range, depth + 1)?;
        wrap(&mut each.iter_range, IN_ORDER);
        self.bound.extend([each.iter_var.clone(), each.accu_var.clone()]);
        for part in [&mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result] {
            self.visit(part, depth + 1)?;
        }
        self.bound.truncate(self.bound.len() - 2);
        Ok(())
    }

    fn note(&mut self, root: &str, parts: Vec<Part>) -> Result<(), String> {
        let read = match (root, parts.as_slice()) {
            _ if self.bound.iter().any(|name| name == root) || TYPE_NAMES.contains(&root) => return Ok(()),
            ("inputs", [Part::Field(name), ..]) => Read::Input(name.clone()),
            ("inputs", _) => Read::AllInputs,
            ("steps", [Part::Field(id), Part::Field(field), ..])
                if matches!(&**field, "output" | "status" | "error") =>
            {
                Read::Step(id.clone())
            }
            ("steps", _) => {
                return Err("a step is read as `steps.ID.output`, `.status` or `.error`, and as `steps[\"ID\"]` if its id has a `-`".into());
            }
            _ => Read::Local(root.to_owned()),
        };
        if !self.reads.contains(&read) {
            self.reads.push(read);
        }
        self.paths.push((root.to_owned(), parts));
        Ok(())
    }
}
