//! A memory limit as people write it.

use freshet_database::memory::MIN_LIMIT;

/// As in PostgreSQL, `MB` means the same as `MiB`.
pub fn parse(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = ["", "k", "m", "g", "t"];
    let unit = unit.to_lowercase();
    let power =
        units.iter().position(|it| ["", "b", "ib"].iter().any(|end| unit == [it, *end].concat()));
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024f64.powi(power as i32));
    match bytes.map(|bytes| bytes as usize) {
        Some(bytes @ MIN_LIMIT..) => Ok(bytes),
        Some(_) => Err(format!("it must be at least {}MiB", MIN_LIMIT >> 20)),
        None => Err("it must be a size, such as 512MiB or 8GiB".to_owned()),
    }
}
