//! The integers and byte strings that saved states are made of. This is a stored format.
//!
//! Zero and the empty string are each one zero byte, so the state of no rows is all zeros.

/// Appends a zigzag, little-endian, base-128 integer.
#[inline]
pub fn write_wide(out: &mut Vec<u8>, value: i128) {
    let mut rest = ((value << 1) ^ (value >> 127)) as u128;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub fn read_wide(bytes: &mut &[u8]) -> i128 {
    let (mut value, mut shift) = (0u128, 0);
    loop {
        let byte = *bytes.split_off_first().expect("a whole state");
        value |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (value >> 1) as i128 ^ -((value & 1) as i128);
        }
        shift += 7;
    }
}

#[inline]
pub fn write_int(out: &mut Vec<u8>, value: i64) {
    // Most counts and lengths take one byte.
    match value {
        -64..64 => out.push(((value << 1) ^ (value >> 63)) as u8),
        _ => write_wide(out, value.into()),
    }
}

#[inline]
pub fn read_int(bytes: &mut &[u8]) -> i64 {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return i64::from(byte >> 1) ^ -i64::from(byte & 1);
    }
    read_wide(bytes) as i64
}

#[inline]
pub fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_int(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn read_bytes<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = read_int(bytes) as usize;
    bytes.split_off(..length).expect("a whole state")
}
