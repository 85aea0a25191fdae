//! Data with `${{ … }}` in its strings.

use std::fmt::Write;

use serde_json::Value;

use super::expr::{Expression, Scope};
use super::problem::{Place, Problem};

const OPEN: &str = "${{";

#[derive(Debug)]
pub enum Template {
    Plain(Value),
    /// An expression that fills its whole string, and so keeps its type.
    Whole(Box<Expression>),
    Text(Vec<Template>),
    List(Vec<Template>),
    Table(Vec<(String, Template)>),
}

impl Template {
    /// `check` sees each expression, and may object to it.
    pub fn parse(
        value: &Value,
        check: &mut dyn FnMut(&Expression) -> Result<(), Problem>,
    ) -> Result<Self, Problem> {
        Ok(match value {
            Value::String(text) if text.contains(OPEN) => Self::parse_text(text, check)?,
            Value::Array(items) => Self::List(
                (items.iter().enumerate())
                    .map(|(at, item)| {
                        Self::parse(item, check).map_err(|p| p.within(Place::default().index(at)))
                    })
                    .collect::<Result<_, _>>()?,
            ),
            Value::Object(table) => Self::Table(
                (table.iter())
                    .map(|(key, item)| match Self::parse(item, check) {
                        Ok(item) => Ok((key.clone(), item)),
                        Err(problem) => Err(problem.within(Place::default().field(key))),
                    })
                    .collect::<Result<_, _>>()?,
            ),
            plain => Self::Plain(plain.clone()),
        })
    }

    fn parse_text(
        mut text: &str,
        check: &mut dyn FnMut(&Expression) -> Result<(), Problem>,
    ) -> Result<Self, Problem> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once(OPEN) {
            let end = closing(rest).ok_or_else(|| {
                Problem::new(Place::default(), "a `${{` is never closed by `}}`")
                    .hint("for the characters themselves, write `${{ '${{' }}`".to_owned())
            })?;
            let expression =
                Expression::parse(&rest[..end]).map_err(|cause| Problem::new(Place::default(), cause))?;
            check(&expression)?;
            pieces.extend((!before.is_empty()).then(|| Self::Plain(before.into())));
            pieces.push(Self::Whole(Box::new(expression)));
            text = &rest[end + 2..];
        }
        pieces.extend((!text.is_empty()).then(|| Self::Plain(text.into())));
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { Self::Text(pieces) })
    }

    /// What an error calls it.
    pub fn describe(&self) -> String {
        if let Self::Whole(expression) = self {
            format!("`{}`", expression.source)
        } else {
            "its value".into()
        }
    }

    /// The result is data: nothing in it is evaluated again.
    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Value, String> {
        match self {
            Self::Plain(value) => Ok(value.clone()),
            Self::Whole(expression) => expression.evaluate(scope),
            Self::Text(pieces) => {
                let mut text = String::new();
                for piece in pieces {
                    let _infallible = match (piece.evaluate(scope)?, piece) {
                        // "refund-null" would be one key for every order that lacks a number.
                        (Value::Null, Self::Whole(expression)) => {
                            return Err(format!(
                                "`{}` is null, which cannot be part of a string",
                                expression.source
                            ));
                        }
                        (Value::String(part), _) => text.write_str(&part),
                        (other, _) => write!(text, "{other}"),
                    };
                }
                Ok(text.into())
            }
            Self::List(items) => items.iter().map(|item| item.evaluate(scope)).collect(),
            Self::Table(entries) => {
                entries.iter().map(|(key, item)| Ok((key, item.evaluate(scope)?))).collect()
            }
        }
    }
}

/// A string as it is, anything else as JSON.
pub fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Finds the `}}` that ends an expression, past any in its own strings and maps.
fn closing(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let mut quote = None;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(open), _) => quote = (byte != open).then_some(open),
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'{') => depth += 1,
            (None, b'}') if depth > 0 => depth -= 1,
            (None, b'}') if text[at..].starts_with("}}") => return Some(at),
            (None, _) => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    struct Fixed(Value);

    impl Scope for Fixed {
        fn inputs(&self) -> &Map<String, Value> {
            self.0.as_object().unwrap()
        }

        fn step(&self, id: &str) -> Option<&Value> {
            self.0.get(id)
        }

        fn local(&self, _: &str) -> Option<&Value> {
            None
        }
    }

    fn evaluate(text: &str) -> Result<Value, String> {
        let scope =
            Fixed(json!({"n": 2, "none": null, "my-step": {"output": {"z": 1, "a": [5], "m": "${{ 1 }}"}}}));
        Template::parse(&text.into(), &mut |_| Ok(())).map_err(|problem| problem.message)?.evaluate(&scope)
    }

    #[test]
    fn a_whole_expression_keeps_its_type_and_a_part_becomes_text() {
        assert_eq!(evaluate("${{ inputs.n + 1 }}"), Ok(json!(3)));
        assert_eq!(evaluate("n=${{ inputs.n }} ${{ [1] }}"), Ok(json!("n=2 [1]")));
        assert_eq!(evaluate("${{ steps['my-step'].output.a[0] }}"), Ok(json!(5)));
        assert_eq!(evaluate("${{ 'a,b'.split(',') }}"), Ok(json!(["a", "b"])));
    }

    #[test]
    fn braces_in_strings_and_maps_do_not_close_it() {
        assert_eq!(evaluate("${{ {'a': {'b': '}}'}}}}"), Ok(json!({"a": {"b": "}}"}})));
        assert_eq!(evaluate("${{ '${{' }}"), Ok(json!("${{")));
    }

    #[test]
    fn an_output_is_never_evaluated_again() {
        assert_eq!(evaluate("<${{ steps['my-step'].output.m }}>"), Ok(json!("<${{ 1 }}>")));
    }

    #[test]
    fn maps_are_walked_and_written_in_order() {
        for _ in 0..20 {
            assert_eq!(evaluate("${{ steps['my-step'].output.map(k, k) }}"), Ok(json!(["a", "m", "z"])));
            assert_eq!(evaluate(" ${{ {'b': 1, 'c': 1, 'a': 1} }}"), Ok(json!(r#" {"a":1,"b":1,"c":1}"#)));
        }
    }

    #[test]
    fn an_expression_cannot_build_without_bound() {
        let doubled = |start: &str, step: &str| {
            format!("${{{{ [{start}]{}.size() > 0 || true }}}}", format!(".map(x, {step})").repeat(40))
        };
        for text in [
            doubled("'ab'", "x + x"),
            doubled("'ab'", "x.replace('', x)"),
            doubled("'ab'", "x.split('').join(x)"),
            doubled("1", "[x, x, x]"),
        ] {
            let error = evaluate(&text).unwrap_err();
            assert!(
                error.contains("it built more than") || error.contains("it ran for more than"),
                "{error}"
            );
        }
    }

    #[test]
    fn mistakes_name_their_cause() {
        let long = format!("${{{{ {}1 }}}}", "1+".repeat(1000));
        let cases = [
            ("${{ 1 + }}", "is not an expression"),
            ("${{ 1", "never closed"),
            ("${{ sise([]) }}", "no function `sise`"),
            ("${{ inputs.n + 'a' }}", "inputs.n is 2"),
            ("${{ steps.my-step.output }}", "has a `-`"),
            ("${{ steps['my-step'].output.nope }}", "nope"),
            ("k-${{ inputs.none }}", "is null"),
            ("${{ 1.0 / 0.0 }}", "JSON cannot hold"),
            (&long, "1+1"),
        ];
        for (text, cause) in cases {
            let error = evaluate(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
