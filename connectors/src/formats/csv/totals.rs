//! A spreadsheet's last row of totals, which as data would double every sum. Its label alone proves
//! nothing, since a company may be called Total, so the numbers must add up too.

use csv::StringRecord;

use super::rows::Syntax;
use crate::record::spelling::Number;

pub fn is_labelled(row: &StringRecord) -> bool {
    let label = row.iter().map(str::trim).find(|field| !field.is_empty()).unwrap_or_default();
    let words = ["total", "totals", "grand total", "sum"];
    words.iter().any(|word| label.trim_end_matches(':').eq_ignore_ascii_case(word))
}

/// Whether each number of `row` is the sum of its column in the rows `above`.
pub fn adds_up(row: &StringRecord, above: &str, syntax: Syntax) -> bool {
    ['.', ','].into_iter().any(|decimal| {
        let value = |field: &str| Number::parse(field.trim())?.plain(decimal).parse::<f64>().ok();
        let (mut sums, mut count) = (vec![0.0; row.len()], 0);
        syntax.rows(above, |other, _, _| {
            for (sum, field) in sums.iter_mut().zip(other) {
                *sum += value(field).unwrap_or(0.0);
            }
            count += 1;
            true
        });
        let totals = row.iter().zip(sums).filter_map(|(field, sum)| Some((value(field)?, sum)));
        let totals: Vec<(f64, f64)> = totals.collect();
        count > 1
            && totals.iter().any(|(total, _)| *total != 0.0)
            && totals.iter().all(|(total, sum)| (total - sum).abs() <= 1e-9 * total.abs().max(1.0))
    })
}
