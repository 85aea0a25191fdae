//! Wake-ups within this process after a commit. What other processes commit is found by looking.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::slots::RunSeq;

/// What a transaction did that someone may be waiting for.
#[derive(Default)]
pub struct News {
    pub(super) queued: bool,
    /// Some step is due only later, or only elsewhere.
    pub(super) timed: bool,
    pub(super) at_rest: Vec<RunSeq>,
}

#[derive(Default)]
pub struct Signals {
    queued: watch::Sender<()>,
    watchers: Mutex<HashMap<RunSeq, Weak<watch::Sender<()>>>>,
}

pub struct Rest(watch::Receiver<()>, Arc<watch::Sender<()>>);

impl Rest {
    /// Returns at once if it has happened since the last call.
    pub async fn reached(&mut self) {
        let _has_its_sender = (&self.1, self.0.changed().await);
    }
}

impl Signals {
    /// Changes whenever a step was queued.
    pub fn queued(&self) -> watch::Receiver<()> {
        self.queued.subscribe()
    }

    /// Changes when a run stops being active.
    pub fn at_rest(&self, run: &super::RunRef) -> Rest {
        let mut watchers = self.watchers.lock();
        if watchers.len() == watchers.capacity() {
            watchers.retain(|_, watcher| watcher.strong_count() > 0);
        }
        let entry = watchers.entry(run.seq).or_default();
        let sender = entry.upgrade().unwrap_or_else(|| {
            let sender = Arc::default();
            *entry = Arc::downgrade(&sender);
            sender
        });
        Rest(sender.subscribe(), sender)
    }

    pub(super) fn raise(&self, news: News) {
        if news.queued {
            self.queued.send_replace(());
        }
        let watchers = self.watchers.lock();
        news.at_rest
            .iter()
            .filter_map(|run| watchers.get(run)?.upgrade())
            .for_each(|sender| sender.send_replace(()));
    }
}
