//! The outputs that a chain's expressions read: its own recent ones, and others from the ledger.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::ledger::{Commit, Lease, Ledger};
use crate::model::expr::Scope;
use crate::model::plan::StepData;

/// Of JSON text. Past this, all is forgotten but the newest.
const CAPACITY: usize = 16 << 20;

#[derive(Default)]
pub struct Outputs {
    by_step: HashMap<usize, Value>,
    size: usize,
}

impl Outputs {
    pub fn keep(&mut self, step: usize, output: Value, size: usize) {
        if self.size > CAPACITY {
            *self = Self::default();
        }
        self.size += size;
        self.by_step.insert(step, output);
    }

    pub async fn evaluate(&mut self, ledger: &Ledger, lease: &Lease) -> Result<StepData> {
        let missing: Vec<usize> =
            lease.step().reads.iter().copied().filter(|step| !self.by_step.contains_key(step)).collect();
        if !missing.is_empty() {
            let (lease, steps) = (lease.clone(), missing.clone());
            let texts = ledger.write(Commit::Nothing, move |tx| tx.outputs(&lease, &steps)).await?;
            for (step, text) in missing.into_iter().zip(texts) {
                self.size += text.len();
                self.by_step.insert(step, serde_json::from_str(&text).map_err(Error::internal)?);
            }
        }
        lease.step().evaluate(&(&*self, lease))
    }
}

impl Scope for (&Outputs, &Lease) {
    fn inputs(&self) -> &Map<String, Value> {
        &self.1.context.inputs
    }

    fn output(&self, step: &str) -> Option<&Value> {
        self.0.by_step.get(self.1.context.plan.positions.get(step)?)
    }
}
