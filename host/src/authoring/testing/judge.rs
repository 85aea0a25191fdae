//! Compares what a run of a case did with what was expected of it.

use serde_json::{Value, json};

use super::cases::{Effect, Expected, Files};
use super::outside::{Seen, url_fits};
use crate::error::Error;
use crate::ledger::Denial;

/// One run of a case.
pub struct Take {
    pub result: Result<Value, Error>,
    pub seen: Seen,
    /// Those of the expected files that exist.
    pub files: Files,
    pub denials: Vec<Denial>,
    pub log: String,
}

impl Take {
    /// Without an error's message, which may quote a time or a random value.
    pub fn outcome(&self) -> Value {
        match &self.result {
            Ok(output) => json!({"output": output}),
            Err(error) => json!({"error": code(error)}),
        }
    }
}

fn code(error: &Error) -> &str {
    error.step_code.as_deref().unwrap_or(error.code.as_str())
}

pub fn problems(expected: &Expected, take: &Take) -> Vec<String> {
    let result = match (&take.result, &expected.error) {
        (Ok(output), None) => {
            expected.output.as_ref().and_then(|wanted| difference("output", wanted, output))
        }
        (Ok(output), Some(wanted)) => {
            Some(format!("expected the error `{wanted}`, got the output {}", show(output)))
        }
        (Err(error), Some(wanted)) if [code(error), error.code.as_str()].contains(&wanted.as_str()) => None,
        (Err(error), Some(wanted)) => {
            Some(format!("expected the error `{wanted}`, got `{}`: {error}", error.code))
        }
        (Err(error), None) => Some(format!("the step failed with `{}`: {error}", error.code)),
    };
    let effects = expected.effects.iter().flat_map(|wanted| effects(wanted, &take.seen.effects));
    let files = expected.files.iter().filter_map(|(path, wanted)| match take.files.get(path) {
        Some(found) => difference(path, &json!(wanted), &json!(found)),
        None => Some(format!("{path} was not written")),
    });
    let mut problems: Vec<String> = result.into_iter().chain(effects).chain(files).collect();
    if !problems.is_empty() {
        problems.extend(
            take.denials.iter().map(|denial| format!("{} was denied: {}", denial.request, denial.reason)),
        );
    }
    problems
}

/// The first place where `found` does not fit. A table may have more fields than are wanted.
fn difference(place: &str, wanted: &Value, found: &Value) -> Option<String> {
    match (wanted, found) {
        (Value::Object(wanted), Value::Object(found)) => {
            wanted.iter().find_map(|(key, wanted)| match found.get(key) {
                Some(found) => difference(&format!("{place}.{key}"), wanted, found),
                None => Some(format!("{place}.{key}: expected {}, and it is missing", show(wanted))),
            })
        }
        (Value::Array(wanted), Value::Array(found)) if wanted.len() == found.len() => (0..)
            .zip(wanted.iter().zip(found))
            .find_map(|(at, (wanted, found))| difference(&format!("{place}[{at}]"), wanted, found)),
        (Value::Number(a), Value::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {
            None
        }
        _ => (wanted != found).then(|| format!("{place}: expected {}, got {}", show(wanted), show(found))),
    }
}

/// Effects in flight together leave in no fixed order, so order is not compared.
fn effects(wanted: &[Effect], made: &[Effect]) -> Vec<String> {
    let mut wanted: Vec<_> = wanted.iter().collect();
    // A loose expectation must not take the only effect that fits a precise one.
    wanted.sort_by_key(|effect| std::cmp::Reverse(stated(effect).to_string().len()));
    let mut left: Vec<_> = made.iter().collect();
    wanted.retain(|wanted| {
        let found = left.iter().position(|made| mismatch(wanted, made).is_none());
        found.map(|at| left.remove(at)).is_none()
    });
    if let ([wanted], [made]) = (&wanted[..], &left[..]) {
        return mismatch(wanted, made).into_iter().collect();
    }
    let missing = wanted.iter().map(|effect| format!("an effect was not made: {}", show(&stated(effect))));
    let extra = left.iter().map(|effect| {
        let brief = Effect { headers: None, json: None, ..(*effect).clone() };
        format!("an effect was not expected: {}", show(&stated(&brief)))
    });
    missing.chain(extra).collect()
}

fn mismatch(wanted: &Effect, made: &Effect) -> Option<String> {
    let mut wanted = wanted.clone();
    wanted.method = wanted.method.map(|method| method.to_uppercase());
    wanted.headers = wanted
        .headers
        .map(|headers| headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect());
    wanted.url.take_if(|pattern| made.url.as_ref().is_some_and(|url| url_fits(pattern, url)));
    difference("effect", &stated(&wanted), &stated(made))
}

fn stated(effect: &Effect) -> Value {
    let mut value = json!(effect);
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    value
}

pub fn show(value: &Value) -> String {
    format!("{:.400}", value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_match_in_part_and_lists_in_full() {
        let found = json!({"id": "x", "rows": [{"n": 1.0, "m": 2}]});
        assert_eq!(difference("output", &json!({"rows": [{"n": 1}]}), &found), None);
        assert_eq!(
            difference("output", &json!({"rows": [{"m": 3}]}), &found).unwrap(),
            "output.rows[0].m: expected 3, got 2"
        );
        assert!(difference("output", &json!({"rows": []}), &found).is_some());
        assert!(difference("output", &json!({"total": 1}), &found).unwrap().ends_with("missing"));
        assert!(difference("output", &json!(i64::MAX), &json!(i64::MAX - 1)).is_some());
    }

    #[test]
    fn each_effect_meets_one_expectation_in_any_order() {
        let post = |url: &str| Effect { url: Some(url.into()), ..Effect::default() };
        let made = [post("https://a.test/one"), post("https://a.test/two")];
        assert!(effects(&[post("https://a.test/*"), post("https://a.test/one")], &made).is_empty());
        assert!(effects(&[post("https://a.test/one")], &made)[0].contains("not expected"));
        assert!(
            effects(&[post("https://a.test/*"), post("https://a.test/*")], &made[..1])[0]
                .contains("not made")
        );
    }
}
