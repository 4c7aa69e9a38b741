//! Time zones: the bundled IANA database, fixed offsets, POSIX rules and abbreviations.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{self, AmbiguousOffset, Offset};
use serde::{Deserialize, Serialize};

use super::calendar::DAYS_PER_CYCLE;
use super::{MICROS_PER_SECOND, UNIX_EPOCH_MICROS, checked_timestamp, is_finite};
use crate::text::split_sign;
use crate::{Error, Result, SqlState};

/// Abbreviations in common use, by minutes east of Greenwich, as PostgreSQL's default set has them.
pub(super) const ABBREVIATIONS: &[(i32, &str)] = &[
    (-600, "hst"),
    (-540, "akst"),
    (-480, "pst akdt"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "est cdt cot pet"),
    (-240, "ast edt bot vet"),
    (-210, "nst"),
    (-180, "adt art brt uyt"),
    (-150, "ndt"),
    (-120, "brst"),
    (0, "utc ut uct gmt z zulu wet"),
    (60, "cet met mez bst wat wetdst"),
    (120, "cest mest mesz cetdst eet ist sast"),
    (180, "eest eetdst eat idt msk"),
    (210, "irt"),
    (270, "aft"),
    (300, "pkt"),
    (345, "npt"),
    (360, "bdt"),
    (390, "mmt"),
    (420, "ict"),
    (480, "awst hkt myt pht sgt"),
    (540, "jst kst"),
    (570, "acst"),
    (600, "aest"),
    (630, "acdt"),
    (660, "aedt"),
    (720, "nzst nzt"),
    (780, "nzdt"),
];

/// A time zone, identified by its name. The default is UTC.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeZone(Option<Arc<Rules>>);

struct Rules {
    name: String,
    offsets: tz::TimeZone,
}

impl TimeZone {
    pub const fn utc() -> Self {
        Self(None)
    }

    /// Reads a value of the `TimeZone` setting, in which a bare number is hours east of Greenwich.
    pub fn parse(name: &str) -> Result<Self> {
        let hours = name.parse::<f64>().ok().filter(|hours| hours.is_finite());
        hours
            .map_or_else(|| Self::named(name), |hours| Self::fixed((hours * 3600.0) as i32))
            .ok_or_else(|| {
                Error::new(
                    SqlState::INVALID_PARAMETER_VALUE,
                    format!("invalid value for parameter \"TimeZone\": \"{name}\""),
                )
            })
    }

    /// Reads the zone of `AT TIME ZONE` or of a timestamp, which may be an abbreviation.
    pub fn lookup(name: &str) -> Result<Self> {
        Self::abbreviated(name).or_else(|| Self::named(name)).ok_or_else(|| {
            Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                format!("time zone \"{name}\" not recognized"),
            )
        })
    }

    /// The zone that is always `seconds` east of Greenwich.
    pub fn fixed(seconds: i32) -> Option<Self> {
        if seconds == 0 {
            return Self::posix("<+00>-00");
        }
        let mut east = Vec::new();
        super::output::write_offset(seconds, false, &mut east);
        let east = String::from_utf8_lossy(&east);
        let abbreviation = east.replace(':', "");
        Self::posix(&format!(
            "<{abbreviation}>{}{}",
            if seconds < 0 { '+' } else { '-' },
            &east[1..]
        ))
    }

    pub fn abbreviated(word: &str) -> Option<Self> {
        Self::abbreviation_offset(word).and_then(Self::fixed)
    }

    /// Seconds east of Greenwich.
    pub(super) fn abbreviation_offset(word: &str) -> Option<i32> {
        let has_word = |words: &str| words.split(' ').any(|known| known.eq_ignore_ascii_case(word));
        ABBREVIATIONS.iter().find(|(_, words)| has_word(words)).map(|(minutes, _)| minutes * 60)
    }

    fn named(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("utc") {
            return Some(Self::utc());
        }
        match tz::TimeZone::get(name) {
            Ok(offsets) => Some(Self::new(offsets.iana_name()?.to_owned(), offsets)),
            Err(_) => Self::posix(&name.to_ascii_uppercase()),
        }
    }

    /// Reads `UTC+3` or `CET-1CEST,M3.5.0,M10.5.0/3`, whose offsets count *west* of Greenwich.
    fn posix(name: &str) -> Option<Self> {
        let rule = match name.find(|c: char| !c.is_ascii_alphabetic())? {
            // POSIX wants a label of three letters or more; PostgreSQL does not.
            label @ ..3 if !name.starts_with('<') => {
                let (negative, offset) = split_sign(&name[label..]);
                let sign = if negative { '-' } else { '+' };
                format!("<{}000>{sign}{offset}", &name[..label])
            }
            _ => name.to_owned(),
        };
        let offsets = tz::TimeZone::posix(&rule)
            .or_else(|_| tz::TimeZone::posix(&format!("{rule},M3.2.0,M11.1.0")));
        Some(Self::new(name.to_owned(), offsets.ok()?))
    }

    fn new(name: String, offsets: tz::TimeZone) -> Self {
        Self(Some(Arc::new(Rules { name, offsets })))
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("UTC", |rules| &rules.name)
    }

    /// Seconds east of Greenwich at a finite `timestamptz`.
    #[inline]
    pub fn offset(&self, timestamp: i64) -> i32 {
        self.0.as_ref().map_or(0, |rules| rules.offsets.to_offset(instant(timestamp)).seconds())
    }

    /// The abbreviation in use at a finite `timestamptz`.
    pub fn abbreviation(&self, timestamp: i64) -> String {
        let Some(rules) = &self.0 else { return "UTC".to_owned() };
        rules
            .offsets
            .to_offset_info(instant(timestamp))
            .abbreviation()
            .trim_end_matches("000")
            .to_owned()
    }

    /// What the zone's clocks show at a `timestamptz`. This may lie just outside a timestamp's range.
    #[inline]
    pub fn wall_clock(&self, timestamp: i64) -> i64 {
        if is_finite(timestamp) {
            timestamp + i64::from(self.offset(timestamp)) * MICROS_PER_SECOND
        } else {
            timestamp
        }
    }

    /// Converts a `timestamptz` to a `timestamp`.
    pub fn to_local(&self, timestamp: i64) -> Result<i64> {
        if is_finite(timestamp) {
            checked_timestamp(self.wall_clock(timestamp).into())
        } else {
            Ok(timestamp)
        }
    }

    /// Converts a `timestamp` to a `timestamptz`. A time that the clocks skipped takes the offset
    /// from before the change, and one that they repeated takes the offset from after it.
    #[inline]
    pub fn to_utc(&self, local: i64) -> Result<i64> {
        if !is_finite(local) {
            return Ok(local);
        }
        let offset = self.0.as_ref().map_or(Offset::UTC, |rules| {
            match rules
                .offsets
                .to_ambiguous_timestamp(Offset::UTC.to_datetime(instant(local)))
                .offset()
            {
                AmbiguousOffset::Unambiguous { offset }
                | AmbiguousOffset::Gap { before: offset, .. }
                | AmbiguousOffset::Fold { after: offset, .. } => offset,
            }
        });
        checked_timestamp(
            i128::from(local) - i128::from(i64::from(offset.seconds()) * MICROS_PER_SECOND),
        )
    }
}

/// An instant within the database's range at which the same rules apply.
fn instant(timestamp: i64) -> Timestamp {
    const CYCLE: i64 = DAYS_PER_CYCLE * 86_400;
    let seconds = timestamp.div_euclid(MICROS_PER_SECOND);
    let seconds =
        if seconds > 2 * CYCLE { CYCLE + seconds % CYCLE } else { seconds.max(-2 * CYCLE) };
    Timestamp::from_second(seconds - UNIX_EPOCH_MICROS / MICROS_PER_SECOND)
        .expect("within 800 years of 2000")
}

impl PartialEq for TimeZone {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for TimeZone {}

impl Hash for TimeZone {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl TryFrom<String> for TimeZone {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Self::parse(&name)
    }
}

impl From<TimeZone> for String {
    fn from(zone: TimeZone) -> Self {
        zone.name().to_owned()
    }
}
