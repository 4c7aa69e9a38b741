//! The integers and byte strings that saved states are made of. This is a stored format.
//!
//! Zero and the empty string are each one zero byte, so the state of no rows is all zeros.

/// Appends a zigzag, little-endian, base-128 integer.
#[inline]
pub fn write_wide(out: &mut Vec<u8>, value: i128) {
    match i64::try_from(value) {
        Ok(value) => write_int(out, value),
        Err(_) => {
            let mut rest = ((value << 1) ^ (value >> 127)) as u128;
            while rest >= 0x80 {
                out.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            out.push(rest as u8);
        }
    }
}

#[inline]
pub fn read_wide(bytes: &mut &[u8]) -> i128 {
    // Nine bytes are the most that always fit a word, whose shifts cost far less.
    let mut value = 0u64;
    for (at, byte) in bytes.iter().take(9).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if *byte < 0x80 {
            *bytes = &bytes[at + 1..];
            return ((value >> 1) as i64 ^ -((value & 1) as i64)).into();
        }
    }
    read_long(bytes)
}

#[inline(never)]
fn read_long(bytes: &mut &[u8]) -> i128 {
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

/// Writes what [`write_wide`] does.
#[inline]
pub fn write_int(out: &mut Vec<u8>, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub fn read_int(bytes: &mut &[u8]) -> i64 {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return i64::from(byte >> 1) ^ -i64::from(byte & 1);
    }
    read_wide(bytes) as i64
}

#[inline(always)]
pub fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_int(out, bytes.len() as i64);
    if !bytes.is_empty() {
        out.extend_from_slice(bytes);
    }
}

#[inline]
pub fn read_bytes<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = read_int(bytes) as usize;
    bytes.split_off(..length).expect("a whole state")
}
