//! `"char"`, which is one byte. It is held as its text, where a byte beyond ASCII is in octal.

/// The byte that a text starts with, or that it spells as `\ooo`.
pub fn read(text: &str) -> u8 {
    match *text.as_bytes() {
        [b'\\', a @ b'0'..=b'7', b @ b'0'..=b'7', c @ b'0'..=b'7'] => {
            (a & 3) << 6 | (b & 7) << 3 | c & 7
        }
        [first, ..] => first,
        [] => 0,
    }
}

pub fn write(byte: u8) -> String {
    match byte {
        0 => String::new(),
        1..0x80 => char::from(byte).into(),
        _ => format!("\\{byte:o}"),
    }
}
