//! Wake-ups within this process after a commit. What other processes commit is found by looking.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::slots::RunSeq;

/// What a transaction did that someone may be waiting for.
#[derive(Default)]
pub struct News {
    pub(super) queued: bool,
    pub(super) at_rest: Vec<RunSeq>,
}

#[derive(Default)]
pub struct Signals {
    queued: watch::Sender<()>,
    watchers: Mutex<HashMap<RunSeq, Weak<Notify>>>,
}

impl Signals {
    /// Changes whenever a step was queued.
    pub fn queued(&self) -> watch::Receiver<()> {
        self.queued.subscribe()
    }

    /// Wakes its waiters when a run stops being active.
    pub fn at_rest(&self, run: &super::RunRef) -> Arc<Notify> {
        let mut watchers = self.watchers.lock();
        if watchers.len() == watchers.capacity() {
            watchers.retain(|_, watcher| watcher.strong_count() > 0);
        }
        let entry = watchers.entry(run.seq).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let notify = Arc::default();
            *entry = Arc::downgrade(&notify);
            notify
        })
    }

    pub(super) fn raise(&self, news: News) {
        if news.queued {
            self.queued.send_replace(());
        }
        let watchers = self.watchers.lock();
        news.at_rest
            .iter()
            .filter_map(|run| watchers.get(run)?.upgrade())
            .for_each(|notify| notify.notify_waiters());
    }
}
