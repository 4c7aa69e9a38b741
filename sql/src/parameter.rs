//! The values that settings and storage options take, read and printed as PostgreSQL does.

use freshet_types::{TimeZone, Type, text};

/// The greatest integer that any parameter takes.
pub const MAX_INTEGER: f64 = i32::MAX as f64;

/// Each with its size in bytes, largest first.
const MEMORY_UNITS: &[(&str, u64)] =
    &[("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10), ("B", 1)];

/// Each with its length in microseconds, longest first.
const TIME_UNITS: &[(&str, u64)] = &[
    ("d", 86_400_000_000),
    ("h", 3_600_000_000),
    ("min", 60_000_000),
    ("s", 1_000_000),
    ("ms", 1000),
    ("us", 1),
];

/// What a number counts when it is written without a unit.
#[derive(Clone, Copy, Debug)]
pub struct Unit {
    pub name: &'static str,
    /// In the smallest unit of its family.
    size: u64,
    family: &'static [(&'static str, u64)],
}

impl Unit {
    pub const NONE: Unit = Unit { name: "", size: 1, family: &[] };
    pub const BYTES: Unit = Unit { name: "B", size: 1, family: MEMORY_UNITS };
    pub const KILOBYTES: Unit = Unit { name: "kB", size: 1 << 10, family: MEMORY_UNITS };
    pub const PAGES: Unit = Unit { name: "8kB", size: 8 << 10, family: MEMORY_UNITS };
    pub const MEGABYTES: Unit = Unit { name: "MB", size: 1 << 20, family: MEMORY_UNITS };
    pub const MILLISECONDS: Unit = Unit { name: "ms", size: 1000, family: TIME_UNITS };
    pub const SECONDS: Unit = Unit { name: "s", size: 1_000_000, family: TIME_UNITS };
}

/// The numbers that a parameter takes.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub min: f64,
    pub max: f64,
    pub is_integer: bool,
    pub unit: Unit,
}

impl Quantity {
    pub const fn integer(min: f64, max: f64) -> Quantity {
        Quantity { min, max, is_integer: true, unit: Unit::NONE }
    }

    pub const fn real(min: f64, max: f64) -> Quantity {
        Quantity { min, max, is_integer: false, unit: Unit::NONE }
    }

    #[must_use]
    pub const fn of(self, unit: Unit) -> Quantity {
        Quantity { unit, ..self }
    }

    /// A number, and perhaps a unit, in the quantity's own unit. It may be out of range.
    pub fn parse(&self, text: &str) -> Option<f64> {
        let (text, family) = (text.trim(), self.unit.family);
        let mut value = self.number(text);
        for (position, (name, size)) in family.iter().enumerate() {
            if value.is_none()
                && let Some(count) = text.strip_suffix(name).and_then(|it| self.number(it.trim()))
            {
                let mut smallest = count * *size as f64;
                // A fraction of a unit is rounded to a whole number of the next smaller one.
                if let Some((_, step)) = family.get(position + 1) {
                    smallest = (smallest / *step as f64).round_ties_even() * *step as f64;
                }
                value = Some(smallest / self.unit.size as f64);
            }
        }
        value.map(|value| if self.is_integer { value.round_ties_even() } else { value })
    }

    /// An integer may be written as in C: `0x1F` is hexadecimal, and `017` is octal.
    fn number(&self, text: &str) -> Option<f64> {
        let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let in_radix = |digits: &str, radix| {
            let is_plain = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            u64::from_str_radix(digits, radix).ok().filter(|_| is_plain).map(|n| sign * n as f64)
        };
        if let Some(digits) = digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
            return in_radix(digits, 16);
        }
        if self.is_integer && digits.starts_with('0') && !digits.contains(['.', 'e', 'E']) {
            return in_radix(digits, 8);
        }
        text.parse().ok().filter(|value: &f64| !value.is_nan())
    }

    pub fn contains(&self, value: f64) -> bool {
        (self.min..=self.max).contains(&value)
    }

    /// In the largest unit of which the value is a whole number, as `SHOW` prints it.
    pub fn print(&self, value: f64) -> String {
        let smallest = value * self.unit.size as f64;
        for (name, size) in self.unit.family {
            let count = smallest / *size as f64;
            if value > 0.0 && (count.fract() == 0.0 || *size == 1) {
                return format!("{}{name}", self.print_bare(count));
            }
        }
        self.print_bare(value)
    }

    /// Without a unit. A real number keeps six digits, as with C's `%g`.
    pub fn print_bare(&self, value: f64) -> String {
        if self.is_integer {
            return (value as i64).to_string();
        }
        let rounded = format!("{value:.5e}");
        let Some((digits, exponent)) = rounded.split_once('e') else { return rounded };
        match exponent.parse().unwrap_or(0) {
            -4..6 => rounded.parse().unwrap_or(value).to_string(),
            exponent => {
                format!("{}e{exponent:+03}", digits.trim_end_matches('0').trim_end_matches('.'))
            }
        }
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    text::parse(text, &Type::Bool, &TimeZone::utc()).ok()?.as_bool()
}

/// The one of `words` that a text means. Where `on` and `off` are among them, `true` and its kin count too.
pub fn word(words: &[&'static str], text: &str) -> Option<&'static str> {
    let meant = match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" if words.contains(&"on") => "on",
        "false" | "no" | "0" if words.contains(&"off") => "off",
        "debug" => "debug2",
        _ => text,
    };
    words.iter().copied().find(|word| word.eq_ignore_ascii_case(meant))
}
