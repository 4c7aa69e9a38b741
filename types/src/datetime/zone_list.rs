//! The time zones and the abbreviations that input may use, as they stand at present.

use jiff::{Timestamp, tz};

use super::abbreviations::{self, Abbreviation};
use super::{TimeZone, now};

pub struct ListedZone {
    pub name: String,
    pub abbreviation: String,
    pub seconds_east: i32,
    pub is_daylight_saving: bool,
}

pub fn zone_names() -> Vec<ListedZone> {
    let now = Timestamp::now();
    let describe = |name: tz::TimeZoneName| {
        let zone = tz::db().get(name.as_str()).ok()?;
        let present = zone.to_offset_info(now);
        Some(ListedZone {
            name: name.as_str().to_owned(),
            abbreviation: present.abbreviation().to_owned(),
            seconds_east: present.offset().seconds(),
            is_daylight_saving: present.dst().is_dst(),
        })
    };
    tz::db().available().filter_map(describe).collect()
}

pub fn zone_abbreviations() -> Vec<ListedZone> {
    let describe = |word: &str| {
        let seconds_east = TimeZone::abbreviated(word)?.offset(now());
        let is_daylight_saving = match abbreviations::find(word)? {
            Abbreviation::Fixed { is_summer, .. } => is_summer,
            Abbreviation::Changing { zone } => {
                tz::db().get(zone).ok()?.to_offset_info(Timestamp::now()).dst().is_dst()
            }
        };
        let name = word.to_ascii_uppercase();
        Some(ListedZone { abbreviation: name.clone(), name, seconds_east, is_daylight_saving })
    };
    abbreviations::all().filter_map(describe).collect()
}
