//! Random plans, failures, crashes and commands against the real ledger, on a clock of the test's own.
//!
//! `STEPWELL_SEEDS=0..20000` runs more cases. One that fails prints its seed and its story.

mod attempts;
mod invariants;
mod person;
pub mod plans;
mod store;
mod writer;

use std::collections::{HashMap, HashSet};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use self::attempts::Attempt;
use self::invariants::{Name, Row};
use self::store::Store;
use super::{Lease, Presence, RunRef};
use crate::model::state::State;

/// One run, its workers, and what has really happened outside.
struct Case {
    rng: ChaCha8Rng,
    store: Store,
    run: RunRef,
    steps: Vec<Value>,
    workers: [Presence; 2],
    attempts: Vec<Attempt>,
    stale: Vec<Lease>,
    /// The effects that have happened and were not undone, each with its round.
    world: HashSet<(Name, u32)>,
    /// What is to be undone, in the order in which it finished.
    finished: Vec<Name>,
    rows: HashMap<Name, Row>,
    /// The steps whose results may rest on something that was undone.
    shaken: HashSet<String>,
    /// Nothing fails any more.
    calm: bool,
    story: Vec<String>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (steps, store) = (plans::random(&mut rng), Store::new());
        Self {
            run: store.submit(&steps),
            workers: [store.enrol(), store.enrol()],
            story: vec![format!("seed {seed}: {}", Value::from(steps.clone()))],
            rng,
            store,
            steps,
            attempts: Vec::new(),
            stale: Vec::new(),
            world: HashSet::new(),
            finished: Vec::new(),
            rows: HashMap::new(),
            shaken: HashSet::new(),
            calm: false,
        }
    }

    fn mishap(&mut self, chance: f64) -> bool {
        !self.calm && self.rng.random_bool(chance)
    }

    fn storm(&mut self) {
        for _ in 0..self.rng.random_range(20..300) {
            match self.rng.random_range(0..100) {
                0..3 => self.crash(),
                3..6 => self.use_stale_lease(),
                6..18 => self.command(),
                18..26 => self.store.wait(self.rng.random_range(0..3000)),
                26..50 => drop(self.claim()),
                _ => self.work(),
            }
            self.check();
            if self.state() == State::Succeeded {
                return;
            }
        }
    }

    /// Works until nothing is left that time alone moves on.
    fn drain(&mut self) {
        for _ in 0..5000 {
            if self.attempts.is_empty() && !self.claim() {
                let Some(due_in) = self.store.next_due() else { return self.check_rest() };
                self.store.wait(due_in.max(0));
            }
            self.check();
            self.work();
            self.check();
        }
        panic!("the run never comes to rest");
    }

    fn recover_fully(&mut self) {
        self.calm = true;
        for _ in 0..60 {
            self.drain();
            if self.state() == State::Succeeded {
                return;
            }
            self.help();
            self.check();
        }
        panic!("the run cannot be brought to succeed");
    }

    fn state(&self) -> State {
        self.store.must(|tx| tx.run_row(self.run.seq)).state
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut rows: Vec<_> = self.rows.iter().map(|row| format!("{row:?}")).collect();
            rows.sort();
            println!("{}\n{}", self.story.join("\n"), rows.join("\n"));
        }
    }
}

#[test]
fn random_runs_keep_every_invariant() {
    let seeds = std::env::var("STEPWELL_SEEDS").unwrap_or_else(|_| "0..150".into());
    let (first, end) = seeds.split_once("..").expect("STEPWELL_SEEDS is a range such as 0..1000");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut case = Case::new(seed);
        case.storm();
        case.drain();
        case.recover_fully();
    }
}
