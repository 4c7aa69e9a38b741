//! Little-endian base-128 integers.

#[inline]
fn write(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
fn read(bytes: &mut &[u8]) -> Option<u64> {
    match *bytes.split_off_first()? {
        short @ ..0x80 => Some(short.into()),
        first => read_long(first, bytes),
    }
}

#[inline]
fn read_long(first: u8, bytes: &mut &[u8]) -> Option<u64> {
    let mut value = u64::from(first & 0x7f);
    for shift in (7..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline]
pub fn write_signed(out: &mut Vec<u8>, value: i64) {
    write(out, ((value << 1) ^ (value >> 63)) as u64);
}

#[inline(always)]
pub fn read_signed(bytes: &mut &[u8]) -> Option<i64> {
    read(bytes).map(signed)
}

/// Undoes the zigzag of [`write_signed`].
#[inline(always)]
pub fn signed(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline(always)]
pub fn read_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = read(bytes)? as usize;
    bytes.split_off(..length)
}
