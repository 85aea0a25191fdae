//! Durations and sizes as people write them, and moments as the ledger keeps them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// A length of time, such as `"30s"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    const MAX: Duration = Duration::from_secs(366 * 24 * 3600);

    pub const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn millis(self) -> i64 {
        self.0.as_millis() as i64
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim_end().ends_with('M') {
            return Err(format!("`{text}` could mean minutes or months; write `m` for minutes"));
        }
        match humantime::parse_duration(text) {
            Ok(duration) if duration <= Self::MAX => Ok(Self(duration)),
            Ok(_) => Err(format!("`{text}` is longer than a year")),
            Err(cause) => {
                Err(format!("`{text}` is not a duration such as \"500ms\", \"30s\" or \"2h\": {cause}"))
            }
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A month is no fixed number of days.
        const DAY: u32 = 24 * 3600;
        let days = (self.0.as_secs() / u64::from(DAY)) as u32;
        match self.0 - Duration::from_secs(DAY.into()) * days {
            _ if self.0.as_secs() <= u64::from(30 * DAY) => humantime::format_duration(self.0).fmt(f),
            Duration::ZERO => write!(f, "{days}days"),
            rest => write!(f, "{days}days {}", humantime::format_duration(rest)),
        }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse().map_err(de::Error::custom),
            other => Err(de::Error::custom(format!("{other} has no unit; write a duration such as \"30s\""))),
        }
    }
}

/// A number of bytes, such as `"128MiB"` or `4096`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Size(pub u64);

impl Size {
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift);
        let (shift, unit) = whole.unwrap_or((0, "B"));
        write!(f, "{}{unit}", self.0 >> shift)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let bytes = value.as_u64().or_else(|| Some(value.as_str()?.parse::<bytesize::ByteSize>().ok()?.0));
        bytes.map(Self).ok_or_else(|| de::Error::custom(format!("{value} is not a size such as \"128MiB\"")))
    }
}

/// How often something may start, such as `"10/s"` or `"100/15m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: std::num::NonZeroU32,
    per: Span,
}

impl Rate {
    pub fn interval_micros(self) -> i64 {
        (self.per.0 / self.count.get()).as_micros() as i64
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(count, per)| {
            let one = if per.trim().starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
            Some(Self {
                count: count.trim().parse().ok()?,
                per: format!("{one}{}", per.trim()).parse().ok()?,
            })
        });
        rate.ok_or_else(|| format!("`{text}` is not a rate such as \"10/s\" or \"100/15m\""))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, self.per)
    }
}

super::serde_as_string!(Rate);

/// One moment on three clocks, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970. It can jump either way.
    pub wall: i64,
    /// Since the machine started. It never jumps, but starts again at a reboot. Timers use it.
    pub steady: i64,
    /// As `steady`, but it stands still while the machine is suspended. Leases use it.
    pub awake: i64,
}

impl Moment {
    /// The time since a moment of these two clocks, erring on the long side: each covers for a fault of the other.
    pub fn since(self, wall: i64, steady: i64) -> i64 {
        (self.wall - wall).max(self.steady - steady)
    }
}
