//! Whether a table can be followed, and published without harm: PostgreSQL refuses the updates and
//! deletes of a published table whose replica identity it cannot send.

use freshet_types::{Error, Result, SqlState};

use super::shape::{Member, SENDS_GENERATED, Shape};
use crate::unfit;

/// How many tables an error names.
const NAMED: usize = 10;

pub fn missing(name: &str) -> Error {
    Error::new(SqlState::UNDEFINED_TABLE, format!("PostgreSQL has no table {name}"))
}

pub fn check_table(shape: &Shape, version: u32) -> Result<()> {
    let root = &shape.root;
    for leaf in shape.leaves() {
        if leaf.kind != 'r' || !leaf.is_logged {
            return Err(unfit(format!("{} is not an ordinary, logged table", leaf.name)));
        }
        if !leaf.is_owned || !shape.may_publish {
            let message =
                format!("the role must own {}, and have CREATE on its database", leaf.name);
            return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message));
        }
        if !leaf.is_readable {
            let message = format!("the role may not read all the rows of {}", leaf.name);
            return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message)
                .with_hint("It needs SELECT, and BYPASSRLS where row security is forced."));
        }
    }
    check_identities(shape)?;
    for leaf in shape.leaves() {
        check_generated(root, leaf, version)?;
    }
    Ok(())
}

fn check_identities(shape: &Shape) -> Result<()> {
    let lacks = |leaf: &&Member| !leaf.is_full() && (leaf.identity == 'n' || leaf.key.is_empty());
    let names: Vec<&str> = shape.leaves().filter(lacks).map(|leaf| leaf.name.as_str()).collect();
    let Some(first) = names.first() else { return Ok(()) };
    let subject = if *first == shape.root.name {
        format!("the table {first}")
    } else if shape.has_heirs() {
        format!("the table {first}, which inherits from {},", shape.root.name)
    } else {
        format!("the partition {first}")
    };
    let cures =
        names.iter().take(NAMED).map(|name| format!("ALTER TABLE {name} REPLICA IDENTITY FULL"));
    let mut hint = format!("Run {} there", cures.collect::<Vec<_>>().join("; "));
    if names.len() > NAMED {
        hint += &format!(", and the same for {} more", names.len() - NAMED);
    }
    Err(unfit(format!("{subject} has no primary key or replica identity")).with_hint(hint + "."))
}

fn check_generated(root: &Member, leaf: &Member, version: u32) -> Result<()> {
    for column in leaf.columns.iter().filter(|column| !column.is_sent) {
        let subject = format!("the generated column \"{}\" of {}", column.name, leaf.name);
        let in_identity =
            || unfit(format!("{subject} is in its replica identity, and cannot be replicated"));
        if leaf.is_full() && version >= SENDS_GENERATED {
            return Err(in_identity().with_hint(
                "Give the table a primary key and REPLICA IDENTITY DEFAULT, or make the column STORED.",
            ));
        }
        if !leaf.is_full() && leaf.key.contains(&column.number) {
            let hint = format!("Run ALTER TABLE {} REPLICA IDENTITY FULL there.", leaf.name);
            return Err(in_identity().with_hint(hint));
        }
        if root.sent().any(|other| other.name == column.name) {
            return Err(unfit(format!("{subject} cannot be replicated")));
        }
    }
    Ok(())
}

/// Fails unless each update and delete says which row of a source with this primary key it means.
pub fn check_key(shape: &Shape, key: &[&str]) -> Result<()> {
    let is_same =
        |theirs: &[&str]| theirs.len() == key.len() && theirs.iter().all(|it| key.contains(it));
    for leaf in shape.leaves() {
        let is_a_key = leaf.is_full() || is_same(&leaf.key_names()) || is_same(&shape.key());
        if !(key.is_empty() || is_a_key && leaf.identifies_by(key)) {
            return Err(unfit(format!(
                "the source's primary key is not that of {}, which is ({})",
                leaf.name,
                leaf.key_names().join(", ")
            )));
        }
    }
    Ok(())
}
