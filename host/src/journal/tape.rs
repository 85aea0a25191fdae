//! Observations: played back while the tape lasts, then taken live and recorded.
//!
//! Each kind has a track of its own, so a program that now logs one more timestamp still gets the same randomness.
//! Segments are stored with postcard, which goes by position: change nothing in them without a migration.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::files::Seen;
use crate::model::effect::{Answer, CallId};

/// Past this many readings of a clock, it advances by the millisecond, so that a busy wait cannot flood the tape.
const EXACT_READINGS: usize = 4096;
const COARSE_NS: u64 = 1_000_000;

/// Something that a guest waited for has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Event {
    /// By the order in which the guest made its timers.
    Timer(u64),
    Answer(CallId),
}

/// Why the attempt before failed, as the guest is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreviousError {
    pub code: String,
    pub message: String,
}

/// A value, and how many times in a row it was used.
type Runs<T> = Vec<(T, u64)>;

/// What was observed between two effects.
#[derive(Default, Serialize, Deserialize)]
pub struct Segment {
    /// Nanoseconds. Each further reading in a run is one later.
    wall: Runs<u64>,
    steady: Runs<u64>,
    /// A seed, and how many bytes of its stream were drawn.
    random: Runs<[u8; 32]>,
    previous_error: Runs<Option<PreviousError>>,
    /// How many recorded waits this attempt left unplayed, because the guest waited for something else.
    waits_skipped: u64,
    waits: Runs<Vec<Event>>,
    /// Of calls that are not recorded as effects.
    answers: Vec<(CallId, Arc<Answer>)>,
    /// The real files that were read. Their content is not kept.
    files: Vec<Seen>,
}

struct Track<T> {
    runs: VecDeque<(T, u64)>,
    /// How much of the first run has been played.
    played: u64,
}

impl<T> Default for Track<T> {
    fn default() -> Self {
        Self { runs: VecDeque::new(), played: 0 }
    }
}

impl<T: Clone> Track<T> {
    /// Plays up to `most` uses of the first run: its value, the offset into it, and how many were played.
    fn play(&mut self, most: u64) -> Option<(T, u64, u64)> {
        let (value, length) = self.runs.front()?.clone();
        let (offset, count) = (self.played, most.min(length - self.played));
        self.played += count;
        if self.played == length {
            self.runs.pop_front();
            self.played = 0;
        }
        Some((value, offset, count))
    }

    fn left(&self) -> u64 {
        self.runs.iter().map(|(_, length)| length).sum::<u64>() - self.played
    }

    fn drop_last(&mut self, mut count: u64) {
        while let Some((_, length)) = self.runs.back_mut().filter(|_| count > 0) {
            let dropped = count.min(*length);
            (*length, count) = (*length - dropped, count - dropped);
            self.runs.pop_back_if(|(_, length)| *length == 0);
        }
    }
}

pub struct Tape {
    wall: Track<u64>,
    steady: Track<u64>,
    random: Track<[u8; 32]>,
    previous_error: Track<Option<PreviousError>>,
    waits: Track<Vec<Event>>,
    answers: HashMap<CallId, Arc<Answer>>,
    /// As earlier attempts read them.
    pub files_before_effects: Vec<Seen>,
    files_recorded: HashSet<PathBuf>,
    /// Absent for a step that can make no effect.
    fresh: Option<Segment>,
    /// Roughly the bytes recorded, answers aside.
    pub weight: usize,
    started: Instant,
    /// Keeps the steady clock from running backwards where replay ends.
    steady_offset: u64,
}

impl Tape {
    pub fn new(segments: Vec<Segment>, recording: bool) -> Self {
        let mut tape = Self {
            wall: Track::default(),
            steady: Track::default(),
            random: Track::default(),
            previous_error: Track::default(),
            waits: Track::default(),
            answers: HashMap::new(),
            files_before_effects: Vec::new(),
            files_recorded: HashSet::new(),
            fresh: recording.then(Segment::default),
            weight: 0,
            started: Instant::now(),
            steady_offset: 0,
        };
        for segment in segments {
            tape.wall.runs.extend(segment.wall);
            tape.steady.runs.extend(segment.steady);
            tape.random.runs.extend(segment.random);
            tape.previous_error.runs.extend(segment.previous_error);
            tape.waits.drop_last(segment.waits_skipped);
            tape.waits.runs.extend(segment.waits);
            tape.answers.extend(segment.answers);
            tape.files_recorded.extend(segment.files.iter().map(|seen| seen.path.clone()));
            tape.files_before_effects.extend(segment.files);
        }
        tape
    }

    /// Takes all that was recorded since the last cut.
    pub fn cut(&mut self, mut files: Vec<Seen>) -> Segment {
        files.retain(|seen| self.files_recorded.insert(seen.path.clone()));
        Segment { files, ..self.fresh.as_mut().map(std::mem::take).unwrap_or_default() }
    }

    pub fn wall_clock(&mut self) -> Duration {
        Duration::from_nanos(self.wall.play(1).map(|(base, offset, _)| base + offset).unwrap_or_else(|| {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
            self.fresh.as_mut().map_or(now, |fresh| record_reading(&mut fresh.wall, now, &mut self.weight))
        }))
    }

    pub fn steady_clock(&mut self) -> u64 {
        let reading = self.steady.play(1).map(|(base, offset, _)| base + offset).unwrap_or_else(|| {
            let now = self.steady_now();
            self.fresh.as_mut().map_or(now, |fresh| record_reading(&mut fresh.steady, now, &mut self.weight))
        });
        self.advance_to(reading);
        reading
    }

    /// The guest's steady time, without the guest observing it.
    pub fn steady_now(&self) -> u64 {
        (self.started.elapsed().as_nanos() as u64).saturating_add(self.steady_offset)
    }

    pub fn advance_to(&mut self, time: u64) {
        self.steady_offset += time.saturating_sub(self.steady_now());
    }

    pub fn random(&mut self, mut bytes: &mut [u8]) {
        while !bytes.is_empty()
            && let Some((seed, offset, count)) = self.random.play(bytes.len() as u64)
        {
            let (now, later) = bytes.split_at_mut(count as usize);
            draw(&seed, offset, now);
            bytes = later;
        }
        let Some(fresh) = self.fresh.as_mut().filter(|_| !bytes.is_empty()) else { return rand::fill(bytes) };
        let (seed, drawn) = fresh.random.pop().unwrap_or_else(|| (rand::random(), 0));
        draw(&seed, drawn, bytes);
        fresh.random.push((seed, drawn + bytes.len() as u64));
    }

    pub fn previous_error(&mut self, live: Option<PreviousError>) -> Option<PreviousError> {
        if let Some((recorded, ..)) = self.previous_error.play(1) {
            return recorded;
        }
        if let Some(fresh) = &mut self.fresh {
            record(&mut fresh.previous_error, live.clone());
        }
        live
    }

    /// What the next recorded wait saw, if that `fits` the wait at hand. If not, every wait is live from here on.
    pub fn play_wait(&mut self, fits: impl FnOnce(&[Event]) -> bool) -> Option<Vec<Event>> {
        if fits(&self.waits.runs.front()?.0) {
            return self.waits.play(1).map(|(events, ..)| events);
        }
        let skipped = std::mem::take(&mut self.waits).left();
        self.fresh.as_mut()?.waits_skipped = skipped;
        None
    }

    pub fn record_wait(&mut self, events: Vec<Event>) {
        if let Some(fresh) = &mut self.fresh {
            let weight = size_of::<(Vec<Event>, u64)>() + size_of_val(events.as_slice());
            self.weight += if record(&mut fresh.waits, events) { weight } else { 0 };
        }
    }

    pub fn play_answer(&mut self, id: CallId) -> Option<Arc<Answer>> {
        self.answers.remove(&id)
    }

    /// Says whether the answer was kept.
    pub fn record_answer(&mut self, id: CallId, answer: &Arc<Answer>) -> bool {
        self.fresh.as_mut().map(|fresh| fresh.answers.push((id, answer.clone()))).is_some()
    }
}

/// Says whether that took a new run.
fn record<T: PartialEq>(runs: &mut Runs<T>, value: T) -> bool {
    match runs.last_mut() {
        Some((last, length)) if *last == value => *length += 1,
        _ => runs.push((value, 1)),
    }
    runs.last().is_some_and(|(_, length)| *length == 1)
}

fn record_reading(runs: &mut Runs<u64>, now: u64, weight: &mut usize) -> u64 {
    let coarse = runs.len() >= EXACT_READINGS;
    match runs.last_mut() {
        Some((base, length)) if coarse && now.abs_diff(*base) < COARSE_NS => {
            *length += 1;
            *base + *length - 1
        }
        _ => {
            runs.push((now, 1));
            *weight += size_of::<(u64, u64)>();
            now
        }
    }
}

fn draw(seed: &[u8; 32], offset: u64, bytes: &mut [u8]) {
    let mut stream = blake3::Hasher::new_keyed(seed).finalize_xof();
    stream.set_position(offset);
    stream.fill(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(segment: &Segment) -> Segment {
        postcard::from_bytes(&postcard::to_stdvec(segment).unwrap()).unwrap()
    }

    fn bytes(tape: &mut Tape, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        tape.random(&mut bytes);
        bytes
    }

    #[test]
    fn randomness_repeats_up_to_the_cut_and_is_fresh_after_it() {
        let mut first = Tape::new(Vec::new(), true);
        let before = [bytes(&mut first, 7), bytes(&mut first, 100)].concat();
        let segment = first.cut(Vec::new());
        let after = bytes(&mut first, 32);
        let replayed = bytes(&mut Tape::new(vec![stored(&segment)], true), 139);
        assert_eq!(replayed[..107], before);
        assert_ne!(replayed[107..], after);
    }

    #[test]
    fn a_busy_wait_replays_exactly_from_a_short_tape() {
        let mut first = Tape::new(Vec::new(), true);
        let readings: Vec<u64> = (0..200_000).map(|_| first.steady_clock()).collect();
        let segment = first.cut(Vec::new());
        assert!(readings.is_sorted());
        assert!(
            segment.steady.len() as u64
                <= EXACT_READINGS as u64 + readings[readings.len() - 1] / COARSE_NS + 1
        );
        let mut second = Tape::new(vec![stored(&segment)], true);
        assert!(readings.iter().all(|reading| second.steady_clock() == *reading));
        assert!(second.steady_clock() >= readings[readings.len() - 1]);
    }

    #[test]
    fn waits_that_were_skipped_are_not_played_to_a_later_attempt() {
        let mut first = Tape::new(Vec::new(), true);
        [0, 1, 2].into_iter().for_each(|timer| first.record_wait(vec![Event::Timer(timer)]));
        let one = first.cut(Vec::new());
        let mut second = Tape::new(vec![stored(&one)], true);
        assert!(second.play_wait(|_| true).is_some() && second.play_wait(|_| false).is_none());
        second.record_wait(vec![Event::Timer(9)]);
        let mut third = Tape::new(vec![one, second.cut(Vec::new())], true);
        let played: Vec<_> = std::iter::from_fn(|| third.play_wait(|_| true)).flatten().collect();
        assert_eq!(played, [Event::Timer(0), Event::Timer(9)]);
    }
}
