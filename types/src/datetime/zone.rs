//! Time zones: the bundled IANA database, fixed offsets, POSIX rules and abbreviations.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{self, AmbiguousOffset, Offset};
use serde::{Deserialize, Serialize};

use super::abbreviations::{self, Abbreviation};
use super::calendar::DAYS_PER_CYCLE;
use super::lexer::{self, Fault};
use super::{Interval, MICROS_PER_SECOND, UNIX_EPOCH_MICROS, checked_timestamp, is_finite};
use crate::text::{split_sign, trim};
use crate::{Error, Result, SqlState};

/// A time zone, identified by its name. The default is UTC.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeZone(Option<Arc<Rules>>);

struct Rules {
    name: String,
    offsets: tz::TimeZone,
    /// The one abbreviation of a zone that is a fixed offset or an abbreviation itself.
    label: Option<String>,
    /// Of an abbreviation whose offset has changed, such as `MSK`: since when it has meant what.
    meanings: Vec<(Timestamp, Offset)>,
}

impl Rules {
    /// What the zone's abbreviation last meant at an instant, or else what it first meant.
    fn meaning(&self, at: Timestamp) -> Option<Offset> {
        let past = self.meanings.partition_point(|(since, _)| *since <= at);
        self.meanings.get(past.saturating_sub(1)).map(|(_, offset)| *offset)
    }
}

impl TimeZone {
    pub const fn utc() -> Self {
        Self(None)
    }

    /// Reads a value of the `TimeZone` setting. A bare number of hours, and `interval '…'`, count
    /// east of Greenwich.
    pub fn parse(name: &str) -> Result<Self> {
        let zone = if let Some(hours) = name.parse::<f64>().ok().filter(|hours| hours.is_finite()) {
            Self::fixed((hours * 3600.0) as i32)
        } else if let Some(quoted) = name.to_ascii_lowercase().strip_prefix("interval") {
            let text = trim(quoted).strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
            text.map(Interval::parse).transpose()?.and_then(Self::of_interval)
        } else {
            Self::named(name)
        };
        zone.ok_or_else(|| {
            Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                format!("invalid value for parameter \"TimeZone\": \"{name}\""),
            )
        })
    }

    /// As [`TimeZone::lookup`], but `+02` and `-05:30` are ISO's offsets, which count east.
    pub fn lookup_or_offset(name: &str) -> Result<Self> {
        let invalid = |message| Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
        let (negative, digits) = split_sign(name);
        match lexer::offset(negative, digits) {
            _ if name.starts_with(|first: char| first.is_ascii_digit()) => {
                invalid(format!("a numeric time zone must start with its sign: \"{name}\""))
            }
            Ok(seconds) if let Some(zone) = Self::fixed(seconds) => Ok(zone),
            Err(Fault::OffsetOverflow) => {
                invalid(format!("numeric time zone \"{name}\" out of range"))
            }
            _ => Self::lookup(name),
        }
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
        let mut east = Vec::new();
        super::output::write_offset(seconds, false, &mut east);
        let east = String::from_utf8_lossy(&east);
        let name = format!("<{east}>{}{}", if seconds < 0 { '+' } else { '-' }, &east[1..]);
        Self::labelled(name, &east, seconds)
    }

    /// The zone that is always this far east of Greenwich. It must have no days or months.
    pub fn of_interval(offset: Interval) -> Option<Self> {
        if offset.months != 0 || offset.days != 0 {
            return None;
        }
        Self::fixed((offset.micros / MICROS_PER_SECOND).try_into().ok()?)
    }

    fn labelled(name: String, label: &str, seconds: i32) -> Option<Self> {
        let offsets = tz::TimeZone::fixed(Offset::from_seconds(seconds).ok()?);
        let label = Some(label.to_owned());
        Some(Self(Some(Arc::new(Rules { name, offsets, label, meanings: Vec::new() }))))
    }

    /// The zones of the bundled database.
    pub fn all_named() -> impl Iterator<Item = Self> {
        tz::db().available().filter_map(|name| Self::named(name.as_str()))
    }

    pub fn abbreviated(word: &str) -> Option<Self> {
        let zone = match abbreviations::find(word)? {
            Abbreviation::Fixed { seconds, .. } => return Self::fixed(seconds),
            Abbreviation::Changing { zone } => zone,
        };
        let (name, offsets) = (word.to_ascii_uppercase(), tz::TimeZone::get(zone).ok()?);
        // Later changes only repeat a yearly rule.
        let horizon = instant(40 * 365 * super::MICROS_PER_DAY);
        let meanings = offsets
            .following(Timestamp::MIN)
            .take_while(|change| change.timestamp() < horizon)
            .filter(|change| change.abbreviation() == name)
            .map(|change| (change.timestamp(), change.offset()))
            .collect();
        Some(Self(Some(Arc::new(Rules { label: Some(name.clone()), name, offsets, meanings }))))
    }

    /// Whether a time of day in this zone has no meaning without a date.
    pub(super) fn needs_date(&self) -> bool {
        self.0.as_deref().is_some_and(|Rules { offsets, label, .. }| {
            let first = offsets.to_offset(Timestamp::MIN);
            label.is_none() && offsets.following(Timestamp::MIN).any(|next| next.offset() != first)
        })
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
        let (label, rest) = match name.strip_prefix('<') {
            Some(quoted) => quoted.split_once('>').filter(|(label, _)| label.is_ascii())?,
            None => name.split_at(name.find(|c: char| !c.is_ascii_alphabetic())?),
        };
        if let Some(west) = posix_offset(rest) {
            return Self::labelled(name.to_owned(), label, -west);
        }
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
        Self(Some(Arc::new(Rules { name, offsets, label: None, meanings: Vec::new() })))
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("UTC", |rules| &rules.name)
    }

    /// Seconds east of Greenwich at a finite `timestamptz`.
    #[inline]
    pub fn offset(&self, timestamp: i64) -> i32 {
        let Some(rules) = &self.0 else { return 0 };
        let at = instant(timestamp);
        rules.meaning(at).unwrap_or_else(|| rules.offsets.to_offset(at)).seconds()
    }

    /// The abbreviation in use at a finite `timestamptz`.
    pub fn abbreviation(&self, timestamp: i64) -> String {
        let Some(rules) = &self.0 else { return "UTC".to_owned() };
        if let Some(label) = &rules.label {
            return label.clone();
        }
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

    /// Converts a `timestamp` to a `timestamptz`.
    #[inline]
    pub fn to_utc(&self, local: i64) -> Result<i64> {
        if !is_finite(local) {
            return Ok(local);
        }
        let offset = i64::from(self.local_offset(local)) * MICROS_PER_SECOND;
        checked_timestamp(i128::from(local) - i128::from(offset))
    }

    /// Seconds east of Greenwich when the zone's clocks show `local`. A time that they skipped takes
    /// the offset from before the change, and one that they repeated takes the offset from after it.
    #[inline]
    pub fn local_offset(&self, local: i64) -> i32 {
        let Some(rules) = &self.0 else { return 0 };
        let shown = Offset::UTC.to_datetime(instant(local));
        let offset = match rules.offsets.to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. }
            | AmbiguousOffset::Fold { after: offset, .. } => offset,
        };
        if rules.meanings.is_empty() {
            return offset.seconds();
        }
        self.offset(local.saturating_sub(i64::from(offset.seconds()) * MICROS_PER_SECOND))
    }
}

/// Reads `3`, `-3:30` or `+3:30:15` as seconds.
fn posix_offset(text: &str) -> Option<i32> {
    let (negative, digits) = split_sign(text);
    let mut fields = digits.split(':');
    let mut seconds = 0;
    for ((length, limit), field) in [(3600, 168), (60, 60), (1, 60)].into_iter().zip(&mut fields) {
        seconds += length * lexer::integer(field).ok().filter(|value| *value < limit)? as i32;
    }
    fields.next().is_none().then_some(if negative { -seconds } else { seconds })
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
