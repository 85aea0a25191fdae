//! When a schedule ticks, and which of its ticks get a run.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::units::Span;
use crate::error::{Code, Error, Result};

const MAX_CATCH_UP: u32 = 100;
/// A tick that is dealt with within this long was not missed.
const ON_TIME: SignedDuration = SignedDuration::from_secs(60);

super::words! {
    /// What a tick does while the run of an earlier one has not ended.
    Overlap "a rule for overlaps" {
        /// It starts no run.
        Skip "skip",
        /// Its run starts when that one has ended.
        Wait "wait",
        Allow "allow",
    }
}

/// When a plan runs. It has either `cron` or `every`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Five fields, or six with the second first.
    pub cron: Option<String>,
    /// Of `cron`, such as `Europe/Berlin`. Left out, it is UTC.
    pub time_zone: Option<String>,
    pub every: Option<Span>,
    pub overlap: Overlap,
    /// How many of the latest ticks get a run after some were missed.
    pub catch_up: u32,
}

impl Default for Rule {
    fn default() -> Self {
        Self { cron: None, time_zone: None, every: None, overlap: Overlap::Skip, catch_up: 1 }
    }
}

pub enum Ticks {
    Cron(Box<Cron>, TimeZone),
    Every(SignedDuration),
}

impl Rule {
    pub fn ticks(&self) -> Result<Ticks> {
        let refuse = |message: String| Error::new(Code::ScheduleInvalid, message);
        if self.catch_up > MAX_CATCH_UP {
            return Err(refuse(format!("a schedule catches up on at most {MAX_CATCH_UP} ticks")));
        }
        if self.catch_up > 1 && self.overlap == Overlap::Skip {
            return Err(refuse("ticks that are caught up on would overlap, and be skipped".into())
                .hint("set the rule for overlaps to `wait` or `allow`"));
        }
        match (&self.cron, self.every, &self.time_zone) {
            (Some(cron), None, zone) if cron.len() <= 256 => {
                let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
                let parsed = parser.parse(cron).map_err(|cause| {
                    refuse(format!("`{cron}` is not a cron line: {cause}"))
                        .hint("its fields are minute, hour, day, month and weekday, as in `30 9 * * MON-FRI`")
                })?;
                let zone = zone.as_deref().unwrap_or("UTC");
                let zone = TimeZone::get(zone).map_err(|_| {
                    refuse(format!("`{zone:.100}` is not a time zone"))
                        .hint("name one such as `Europe/Berlin`")
                })?;
                Ok(Ticks::Cron(Box::new(parsed), zone))
            }
            (None, Some(every), None) if every >= Span::secs(1) => {
                Ok(Ticks::Every(SignedDuration::from_millis(every.millis())))
            }
            _ => Err(refuse(
                "a schedule has a cron line, with or without a time zone, or else an interval of 1s or more"
                    .into(),
            )),
        }
    }
}

impl Ticks {
    pub fn after(&self, moment: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(every) => moment.checked_add(*every).ok(),
            Self::Cron(cron, zone) => {
                let second =
                    ZonedDateTime::new(Timestamp::from_second(moment.as_second()).ok()?, zone.clone());
                cron.find_next_occurrence(&second, false).ok().map(|next| next.timestamp())
            }
        }
    }

    /// The oldest of the last `most` ticks from `first` to `now`. The cost does not grow with the ticks that it passes.
    fn oldest_of_last(&self, most: u32, first: Timestamp, now: Timestamp) -> Timestamp {
        let oldest = match self {
            Self::Every(every) => {
                let passed = (now.duration_since(first).as_millis() / every.as_millis()) as i64;
                let skipped = (passed + 1 - i64::from(most)).max(0);
                first.checked_add(SignedDuration::from_millis(every.as_millis() as i64 * skipped)).ok()
            }
            Self::Cron(cron, zone) => Timestamp::from_second(now.as_second() + 1).ok().and_then(|end| {
                let earlier =
                    cron.iter_before(ZonedDateTime::new(end, zone.clone())).map(|tick| tick.timestamp());
                earlier.take(most as usize).take_while(|tick| *tick >= first).last()
            }),
        };
        oldest.unwrap_or(first)
    }

    /// The tick to deal with now, given the first that is due, and whether it is too late for a run.
    pub fn choose(&self, catch_up: u32, first: Timestamp, now: Timestamp) -> (Timestamp, bool) {
        let tick = self.oldest_of_last(catch_up.max(1), first, now);
        (tick, catch_up == 0 && now.duration_since(tick) > ON_TIME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin(cron: &str) -> Ticks {
        Rule { cron: Some(cron.into()), time_zone: Some("Europe/Berlin".into()), ..Rule::default() }
            .ticks()
            .unwrap()
    }

    /// The ticks that get a run when a server looks every few minutes, as times of day in UTC.
    fn fired(ticks: &Ticks, from: &str, hours: i64) -> Vec<String> {
        let start: Timestamp = from.parse().unwrap();
        let (mut next, mut fired) = (ticks.after(start).unwrap(), Vec::new());
        for now in (0..hours * 12).map(|look| start + SignedDuration::from_mins(5 * look)) {
            if next <= now {
                let (tick, _) = ticks.choose(1, next, now);
                fired.push(tick.strftime("%H:%M").to_string());
                next = ticks.after(tick).unwrap();
            }
        }
        fired
    }

    #[test]
    fn a_time_of_day_that_is_skipped_or_repeated_ticks_once() {
        assert_eq!(fired(&berlin("30 2 * * *"), "2026-03-28T22:00Z", 8), ["01:00"]);
        assert_eq!(fired(&berlin("30 2 * * *"), "2026-10-24T22:00Z", 8), ["00:30"]);
        assert_eq!(fired(&berlin("30 2,14 * * *"), "2026-10-24T22:00Z", 8), ["00:30"]);
    }

    #[test]
    fn an_hourly_line_keeps_its_pace_through_both_changes() {
        for night in ["2026-03-28T23:00Z", "2026-10-24T23:00Z"] {
            assert_eq!(fired(&berlin("15 * * * *"), night, 4), ["23:15", "00:15", "01:15", "02:15"]);
        }
    }

    #[test]
    fn a_missed_month_comes_down_to_its_last_ticks() {
        let [first, now] = ["2026-05-01T00:00Z", "2026-06-01T00:07Z"].map(|text| text.parse().unwrap());
        let every = Rule { every: Some(Span::secs(300)), ..Rule::default() }.ticks().unwrap();
        for ticks in [berlin("*/5 * * * *"), every] {
            let chosen = |catch_up| ticks.choose(catch_up, first, now);
            assert_eq!(chosen(1), ("2026-06-01T00:05Z".parse().unwrap(), false));
            assert_eq!(chosen(3), ("2026-05-31T23:55Z".parse().unwrap(), false));
            assert!(chosen(0).1);
        }
    }
}
