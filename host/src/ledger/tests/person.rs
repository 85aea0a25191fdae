//! An operator who types any command at any time, and never lies about an effect.

use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::{Case, plans};
use crate::error::{Code, Result};
use crate::ledger::Tx;
use crate::ledger::views::{RunView, Wait, WaitKind};
use crate::model::edit::Edit;

impl Case {
    pub fn view(&self) -> RunView {
        self.store.must(|tx| tx.show(&self.run))
    }

    /// Says whether the command was accepted.
    fn types<T>(&mut self, words: &str, command: impl FnOnce(&Tx<'_>) -> Result<T>) -> bool {
        let refusal = self.store.attempt(command).err();
        self.story.push(format!("> {words}: {:?}", refusal.as_ref().map(|error| &error.message)));
        let fair = [Code::WrongState, Code::EditRefused, Code::NotFound];
        assert!(refusal.as_ref().is_none_or(|error| fair.contains(&error.code)), "{refusal:?}");
        refusal.is_none()
    }

    pub fn command(&mut self) {
        let (run, view) = (self.run.clone(), self.view());
        let _accepted = match self.rng.random_range(0..22) {
            0..2 => self.types("cancel", |tx| tx.cancel(&run, "cancelled", true)),
            2 => self.types("cancel --no-undo", |tx| tx.cancel(&run, "cancelled", false)),
            3..8 => self.types("retry", |tx| tx.retry(&run, &[])),
            8 => self.types("pause", |tx| tx.set_paused(&run, true)),
            9..11 => self.types("resume", |tx| tx.set_paused(&run, false)),
            11 => self.signal(),
            12..15 => {
                let step = &view.steps.choose(&mut self.rng).unwrap().id;
                self.types(&format!("skip {step}"), |tx| tx.skip(&run, step, None, &[]))
            }
            15..18 => {
                let steps = plans::edited(&mut self.rng, &self.steps);
                self.edit(steps)
            }
            _ => view.waiting_on.iter().any(|wait| wait.kind == WaitKind::Effect && self.resolve(wait)),
        };
    }

    /// Answers whatever the run says that it waits for, or else retries it.
    pub fn help(&mut self) {
        let (run, view) = (self.run.clone(), self.view());
        let lacks_items = |error: &crate::Error| error.code == Code::EditRefused;
        let accepted = match view.waiting_on.first() {
            Some(wait) if wait.kind == WaitKind::Effect => self.resolve(wait),
            Some(wait) if wait.kind == WaitKind::Signal => self.signal(),
            Some(wait) if wait.kind == WaitKind::Pause => {
                self.types("resume", |tx| tx.set_paused(&run, false))
            }
            Some(wait) if wait.kind != WaitKind::Undo => panic!("nothing makes it wait for {wait:?}"),
            _ if view.steps.iter().filter_map(|step| step.error.as_ref()).any(lacks_items) => {
                let mut steps = self.steps.clone();
                for step in steps.iter_mut().filter(|step| step["for_each"].is_array()) {
                    step["for_each"] = json!(plans::ALL_ITEMS);
                }
                self.signal();
                self.edit(steps)
            }
            _ => {
                self.signal();
                self.types("retry", |tx| tx.retry(&run, &[]))
            }
        };
        assert!(accepted, "the run refuses what it asks for");
    }

    fn signal(&mut self) -> bool {
        let run = self.run.clone();
        self.types("signal", |tx| tx.signal(&run, &"go".parse().unwrap(), "1", None))
    }

    fn resolve(&mut self, wait: &Wait) -> bool {
        let (run, step) = (self.run.clone(), wait.step.as_deref().unwrap());
        let applied = self.world.contains(&serde_json::from_str(&wait.summary).unwrap());
        let answer = applied.then_some(|_: &[u8]| Ok(Vec::new()));
        self.types(&format!("resolve {step} {applied}"), |tx| tx.resolve(&run, step, Some(&wait.id), answer))
    }

    fn edit(&mut self, steps: Vec<Value>) -> bool {
        let (run, plan) = (self.run.clone(), plans::stored(&steps));
        let words = format!("retry --plan {}", json!(steps));
        let accepted = self.types(&words, |tx| tx.retry_edited(&run, &plan, &Edit::default(), &[]));
        if accepted {
            self.steps = steps;
        }
        accepted
    }
}
