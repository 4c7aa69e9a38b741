//! The little-endian integers and length-prefixed strings that stored formats are made of.
//!
//! Each reader advances its input, and gives `None` if that ends too soon.

pub fn take_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

pub fn take_u32(input: &mut &[u8]) -> Option<u32> {
    take_array(input).map(u32::from_le_bytes)
}

pub fn take_u64(input: &mut &[u8]) -> Option<u64> {
    take_array(input).map(u64::from_le_bytes)
}

pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_u64(input)?).ok()?;
    input.split_off(..length)
}

pub fn take_string(input: &mut &[u8]) -> Option<String> {
    str::from_utf8(take_bytes(input)?).ok().map(str::to_owned)
}

/// Writes what [`take_bytes`] reads.
pub fn put_bytes(output: &mut impl FnMut(&[u8]), bytes: &[u8]) {
    output(&(bytes.len() as u64).to_le_bytes());
    output(bytes);
}
