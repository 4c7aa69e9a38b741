//! The time zones and the abbreviations that input may use, as they stand at present.

use jiff::{Timestamp, tz};

use super::zone::ABBREVIATIONS;

const DAYLIGHT_SAVING: &str = "acdt adt aedt akdt brst bst cdt cest cetdst edt eest eetdst idt mdt \
    mest mesz ndt nzdt pdt wetdst";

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
    let mut all = Vec::new();
    for (minutes, words) in ABBREVIATIONS {
        all.extend(words.split(' ').map(|word| ListedZone {
            name: word.to_ascii_uppercase(),
            abbreviation: word.to_ascii_uppercase(),
            seconds_east: minutes * 60,
            is_daylight_saving: DAYLIGHT_SAVING.split(' ').any(|known| known == word),
        }));
    }
    all
}
