//! What an attempt says beside its result: log text, denials and progress.

use super::Journal;
use crate::error::{Code, Result};
use crate::ledger::{Denial, Notes, Progress};

/// Of one attempt. A guest that knocks on every door must not fill the ledger.
const MAX_DENIALS: usize = 1000;

#[derive(Default)]
pub(super) struct Notepad {
    unsaved: Notes,
    logged: usize,
    denials: usize,
}

impl Journal {
    /// Keeps as much as fits, so that the log shows how the flood began.
    pub fn log(&self, text: &[u8]) -> Result<()> {
        let mut pad = self.notes.lock();
        let fits = text.len().min(self.limits.log.bytes() - pad.logged);
        pad.unsaved.log.extend_from_slice(&text[..fits]);
        pad.logged += fits;
        drop(pad);
        if fits < text.len() { Err(self.stop(self.limits.exceeded(Code::LogLimit))) } else { Ok(()) }
    }

    pub fn progress(&self, fraction: f64, message: &str) {
        let fraction = if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) };
        self.notes.lock().unsaved.progress = Some(Progress { fraction, message: format!("{message:.200}") });
    }

    pub fn deny(&self, denial: Denial) {
        let mut pad = self.notes.lock();
        if pad.denials < MAX_DENIALS && pad.unsaved.denials.last() != Some(&denial) {
            pad.denials += 1;
            pad.unsaved.denials.push(denial);
        }
    }

    pub(super) fn would_send(&self, lines: Vec<String>) {
        self.notes.lock().unsaved.would_send.push(lines);
    }

    pub fn take_notes(&self) -> Notes {
        std::mem::take(&mut self.notes.lock().unsaved)
    }

    /// As [`Self::take_notes`] while the guest may still write, so a character that it has begun stays.
    pub fn take_notes_so_far(&self) -> Notes {
        let unsaved = &mut self.notes.lock().unsaved;
        let begun = unsaved.log.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let log = unsaved.log.split_off(unsaved.log.len() - begun);
        std::mem::replace(unsaved, Notes { log, ..Notes::default() })
    }
}
