//! The messages of a logical replication stream, in version 1 of `pgoutput`.

use bytes::Buf;

/// A position in PostgreSQL's log.
pub type Lsn = u64;

/// Each column's type and modifier, and whether it is in the replica identity. Names are left out,
/// since a column is the same under a new one.
pub type Layout = Vec<(u32, i32, bool)>;

/// Where a transaction's commit record starts, and when it was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transaction {
    pub lsn: Lsn,
    pub time: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum<'a> {
    Null,
    /// A large value that an update left as it was.
    Unchanged,
    Text(&'a str),
}

pub type Tuple<'a> = Vec<Datum<'a>>;

#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    /// All that commits before this position has been sent, unless a transaction is under way.
    Keepalive {
        sent: Lsn,
        wants_reply: bool,
    },
    Begin(Transaction),
    /// With where its commit record ends.
    Commit(Lsn),
    /// Comes before a table's first change, and again when the table may have been altered.
    Relation {
        oid: u32,
        layout: Layout,
    },
    /// An update that leaves the key alone has no `old`.
    Change {
        oid: u32,
        is_insert: bool,
        old: Option<Tuple<'a>>,
        new: Option<Tuple<'a>>,
    },
    Truncate(Vec<u32>),
    Other,
}

/// `None` if the body of a `CopyData` is malformed.
pub fn parse(mut body: &[u8]) -> Option<Message<'_>> {
    let input = &mut body;
    if input.try_get_u8().ok()? == b'k' {
        let (sent, _clock) = (input.try_get_u64().ok()?, input.try_get_u64().ok()?);
        return Some(Message::Keepalive { sent, wants_reply: input.try_get_u8().ok()? != 0 });
    }
    input.split_off(..24)?;
    Some(match input.try_get_u8().ok()? {
        b'B' => Message::Begin(Transaction {
            lsn: input.try_get_u64().ok()?,
            time: input.try_get_i64().ok()?,
        }),
        b'C' => Message::Commit(input.get(9..)?.try_get_u64().ok()?),
        b'R' => {
            let oid = input.try_get_u32().ok()?;
            let (_schema, _name, _identity) =
                (string(input)?, string(input)?, input.try_get_u8().ok()?);
            let columns = (0..input.try_get_u16().ok()?).map(|_| {
                let (flags, _name) = (input.try_get_u8().ok()?, string(input)?);
                Some((input.try_get_u32().ok()?, input.try_get_i32().ok()?, flags & 1 != 0))
            });
            Message::Relation { oid, layout: columns.collect::<Option<_>>()? }
        }
        kind @ (b'I' | b'U' | b'D') => {
            let (oid, mut old, mut new) = (input.try_get_u32().ok()?, None, None);
            while let Ok(side) = input.try_get_u8() {
                *if side == b'N' { &mut new } else { &mut old } = Some(tuple(input)?);
            }
            Message::Change { oid, is_insert: kind == b'I', old, new }
        }
        b'T' => {
            let (count, _options) = (input.try_get_u32().ok()?, input.try_get_u8().ok()?);
            Message::Truncate((0..count).map(|_| input.try_get_u32().ok()).collect::<Option<_>>()?)
        }
        _ => Message::Other,
    })
}

fn string<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    let (_, text) = input.split_off(..=memchr::memchr(0, input)?)?.split_last()?;
    str::from_utf8(text).ok()
}

fn tuple<'a>(input: &mut &'a [u8]) -> Option<Tuple<'a>> {
    let datums = (0..input.try_get_u16().ok()?).map(|_| match input.try_get_u8().ok()? {
        b'n' => Some(Datum::Null),
        b'u' => Some(Datum::Unchanged),
        b't' => {
            let length = input.try_get_u32().ok()? as usize;
            str::from_utf8(input.split_off(..length)?).ok().map(Datum::Text)
        }
        _ => None,
    });
    datums.collect()
}

/// Tells the server that all before `durable` need not be kept, and that all before `seen` has come.
pub fn status(seen: Lsn, durable: Lsn, wants_reply: bool) -> Vec<u8> {
    let fields = [seen, durable, durable, freshet_types::datetime::now() as u64];
    [&b"r"[..], &fields.map(u64::to_be_bytes).concat(), &[wants_reply.into()]].concat()
}

pub fn parse_lsn(text: &str) -> Option<Lsn> {
    let (high, low) = text.split_once('/')?;
    Some(u64::from_str_radix(high, 16).ok()? << 32 | u64::from_str_radix(low, 16).ok()?)
}

pub fn show_lsn(lsn: Lsn) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}
