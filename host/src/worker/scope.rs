//! What a chain's expressions read: its own recent results, others from the ledger, and the attempt's own values.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::error::{Code, Error, Result};
use crate::ledger::{Commit, Lease, Ledger};
use crate::model::expr::Scope;

/// Of JSON text. Past this, all is forgotten but the newest.
const CAPACITY: usize = 16 << 20;

#[derive(Default)]
pub struct Results {
    by_node: HashMap<usize, Value>,
    size: usize,
}

impl Results {
    pub fn keep(&mut self, node: usize, output: Value, size: usize) {
        if self.size > CAPACITY {
            *self = Self::default();
        }
        self.size += size;
        let fields = [("output", output), ("status", json!("succeeded")), ("error", Value::Null)];
        self.by_node.insert(node, fields.into_iter().collect());
    }

    /// Fetches what a step reads and this chain does not have.
    pub async fn load(&mut self, ledger: &Ledger, lease: &Lease) -> Result<()> {
        let reads = &lease.step().reads;
        let missing: Vec<usize> =
            reads.iter().copied().filter(|node| !self.by_node.contains_key(node)).collect();
        if !missing.is_empty() {
            let (lease, nodes) = (lease.clone(), missing.clone());
            let texts = ledger.write(Commit::Nothing, move |tx| tx.results(&lease, &nodes)).await?;
            for (node, text) in missing.into_iter().zip(texts) {
                self.size += text.len();
                self.by_node.insert(node, serde_json::from_str(&text).map_err(Error::internal)?);
            }
        }
        let unseen = reads
            .iter()
            .find(|node| lease.context.dry && self.by_node[node]["error"]["code"] == Code::DryRun.as_str());
        unseen.map_or(Ok(()), |node| {
            let id = &lease.context.plan.steps[*node].spec.id;
            Err(Error::new(Code::DryRun, format!("it reads `{id}`, whose result the dry run does not know")))
        })
    }

    /// `output` is the attempt's own, once it has one.
    pub fn scope<'a>(&'a self, lease: &'a Lease, output: Option<&'a Value>) -> impl Scope + 'a {
        Attempt { results: self, lease, output }
    }
}

struct Attempt<'a> {
    results: &'a Results,
    lease: &'a Lease,
    output: Option<&'a Value>,
}

impl Scope for Attempt<'_> {
    fn inputs(&self) -> &Map<String, Value> {
        &self.lease.context.inputs
    }

    fn step(&self, id: &str) -> Option<&Value> {
        self.results.by_node.get(self.lease.context.plan.positions.get(id)?)
    }

    fn local(&self, name: &str) -> Option<&Value> {
        static FIRST_ROUND: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| json!(0));
        let carried = self.lease.carried.locals.get(name);
        match name {
            "output" => self.output.or(carried),
            "round" => carried.or(Some(&FIRST_ROUND)),
            _ => carried,
        }
    }
}
