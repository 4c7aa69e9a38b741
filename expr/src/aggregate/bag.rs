//! The values of many groups in memory, each spelling once with its number of copies.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use freshet_types::Rows;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

#[derive(Default)]
pub struct Bag {
    keys: Rows,
    cells: Rows,
    groups: Vec<u32>,
    copies: Vec<i64>,
    /// Each value's hash and position.
    table: HashTable<(u64, usize)>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub group: u32,
    /// The key's first bytes, which settle most comparisons.
    prefix: u64,
    pub key: &'a [u8],
    pub cells: &'a [u8],
    pub copies: i64,
}

impl Bag {
    /// Gives the bytes that it has grown by.
    pub fn add(&mut self, group: u32, key: &[u8], cells: &[u8], copies: i64) -> usize {
        let hash = self.hasher.hash_one((group, key));
        let is_same = |&(other, at): &(u64, usize)| {
            other == hash
                && (self.groups[at], self.keys.get(at), self.cells.get(at)) == (group, key, cells)
        };
        match self.table.entry(hash, is_same, |(hash, _)| *hash) {
            Entry::Occupied(found) => {
                self.copies[found.get().1] += copies;
                0
            }
            Entry::Vacant(vacant) => {
                vacant.insert((hash, self.groups.len()));
                self.keys.push(key);
                self.cells.push(cells);
                self.groups.push(group);
                self.copies.push(copies);
                key.len() + cells.len() + size_of::<Member>()
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> {
        self.keys.iter().enumerate().map(|(at, key)| {
            let mut prefix = [0; 8];
            prefix.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
            let (group, prefix) = (self.groups[at], u64::from_be_bytes(prefix));
            Member { group, prefix, key, cells: self.cells.get(at), copies: self.copies[at] }
        })
    }

    /// By group, then key, then cells.
    pub fn sorted(&self) -> Vec<Member<'_>> {
        let mut members: Vec<_> = self.iter().collect();
        members.sort_unstable_by_key(|member| {
            freshet_types::interrupt::check();
            (member.group, member.prefix, member.key, member.cells)
        });
        members
    }
}
