//! Numbers that steps report, and gates on them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};

/// What the registry says of a metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Metric {
    pub name: String,
    pub higher_is_better: bool,
    pub threshold: Option<f64>,
    pub group: Option<String>,
}

type Test = fn(&f64, &f64) -> bool;
const OPERATORS: [(&str, Test); 4] = [("lt", f64::lt), ("le", f64::le), ("gt", f64::gt), ("ge", f64::ge)];

/// `METRIC:OP:VALUE`, or `METRIC` alone for its registered threshold.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    pub metric: String,
    bound: Option<(&'static str, f64)>,
}

impl Gate {
    pub fn at_threshold(metric: &str) -> Self {
        Self { metric: metric.to_owned(), bound: None }
    }

    /// Fills in the registered threshold, if the gate has no bound of its own.
    pub fn resolve(&self, registry: &[Metric]) -> Result<Self> {
        let registered = registry.iter().find(|metric| metric.name == self.metric);
        let threshold = registered
            .and_then(|metric| Some((if metric.higher_is_better { "ge" } else { "le" }, metric.threshold?)));
        let bound = self.bound.or(threshold).ok_or_else(|| {
            Error::new(
                Code::Usage,
                format!("the gate `{self}` has no bound, and its metric has no threshold"),
            )
            .hint("write it as METRIC:OP:VALUE, or register a threshold with `stepwell metric add`")
        })?;
        Ok(Self { metric: self.metric.clone(), bound: Some(bound) })
    }

    /// Whether its bound is a floor, if it has one.
    pub fn favours_higher(&self) -> Option<bool> {
        self.bound.map(|(operator, _)| matches!(operator, "gt" | "ge"))
    }

    /// Why these metrics do not pass, if they do not. One that is missing never passes.
    pub fn objection(&self, metrics: &BTreeMap<String, f64>) -> Option<String> {
        let Some(value) = metrics.get(&self.metric) else {
            return Some(format!("{self} (it was not reported)"));
        };
        let passes =
            |(name, bound)| OPERATORS.iter().any(|(operator, test)| *operator == name && test(value, &bound));
        (!self.bound.is_some_and(passes)).then(|| format!("{self} (it is {value})"))
    }
}

impl FromStr for Gate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause: String| format!("`{text}` is not a gate such as `accuracy:ge:0.9`: {cause}");
        match text.rsplitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] {
            [metric] if !metric.is_empty() && !metric.contains(['<', '>', '=']) => {
                Ok(Self::at_threshold(metric))
            }
            [value, operator, metric] if !metric.is_empty() => {
                let known = OPERATORS.iter().find(|(name, _)| name.eq_ignore_ascii_case(operator));
                let (operator, _) =
                    known.ok_or_else(|| refuse(format!("`{operator}` is not lt, le, gt or ge")))?;
                let number = value.parse().ok().filter(|number: &f64| number.is_finite());
                let number = number.ok_or_else(|| refuse(format!("`{value}` is not a number")))?;
                Ok(Self { metric: metric.to_owned(), bound: Some((operator, number)) })
            }
            _ => Err(refuse("it needs a metric, an operator and a value".into())),
        }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.metric)?;
        self.bound.map_or(Ok(()), |(operator, value)| write!(f, ":{operator}:{value}"))
    }
}

super::serde_as_string!(Gate);
