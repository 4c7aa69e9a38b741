//! Columns that a partitioned data set keeps in the names of its folders, as in `year=2024/`.

use percent_encoding::percent_decode_str;

use crate::record::Cell;
use crate::record::survey::Survey;
use crate::schema::Field;

/// How Hive, Spark and Arrow write NULL.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The names and values in one file's path.
#[derive(Default)]
pub struct Partition(Vec<(String, String)>);

impl Partition {
    pub fn of(path: &str) -> Self {
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(decoded) => decoded.into_owned(),
            Err(_) => text.to_owned(),
        };
        let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
        let pairs = folders.split('/').filter_map(|folder| folder.split_once('='));
        let named = pairs.filter(|(name, _)| !name.is_empty());
        Self(named.map(|(name, value)| (decode(name), decode(value))).collect())
    }

    pub fn cells(&self) -> Vec<(&str, Cell<'_>)> {
        let mut cells = Vec::new();
        for (name, value) in &self.0 {
            let cell = if value == NULL { Cell::Null } else { Cell::Written(value) };
            cells.push((name.as_str(), cell));
        }
        cells
    }
}

/// The fields of some files' folders, with types that fit them all.
pub fn fields(partitions: impl Iterator<Item = Partition>) -> Vec<Field> {
    let mut survey = Survey::default();
    for partition in partitions {
        survey.see(&partition.cells());
    }
    survey.fields(&Default::default())
}
