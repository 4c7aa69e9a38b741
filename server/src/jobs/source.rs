//! Runs a source, or a group of them.

use freshet_connectors::Options;
use freshet_database::database::{Commit, Shared};
use freshet_database::version::notes::Note;
use freshet_types::{Error, Result};

use super::host::SourceHost;
use super::{Definition, Job};

pub(super) fn run(definition: Definition) -> Result<()> {
    let (shared, options) =
        (definition.shared, definition.options.first().map(|opened| opened.options.clone()));
    let group = match definition.job {
        Job::Group(group) => group.as_str(),
        _ => "",
    };
    if !group.is_empty() {
        keep_for_cleaning(shared, group, options.as_ref())?;
    }
    let Some(options) = options else { return Ok(()) };
    freshet_connectors::source(&options)?.follow(&mut SourceHost::new(definition, group)?)
}

/// Saves how to reach a group's upstream before anything is made there, so that it is cleaned up
/// even after a crash. Without `options` the last source has gone, and the time has come.
fn keep_for_cleaning(shared: &Shared, group: &str, options: Option<&Options>) -> Result<()> {
    let (name, vault) = (format!("{}{group}", Note::GROUPS), &shared.connectors.vault);
    let sealed =
        shared.latest().document(&name).map(|sealed| String::from_utf8_lossy(sealed).into_owned());
    let kept = sealed.as_ref().map(|sealed| vault.open(sealed)).transpose()?.flatten();
    let kept = kept.map(|json| serde_json::from_str::<Options>(&json).map_err(Error::internal));
    let contents = match (kept.transpose()?, options) {
        (None, None) if sealed.is_some() => {
            tracing::warn!(
                "cannot drop the slot {group} without the secrets' key. Drop it upstream"
            );
            None
        }
        (kept, _) if kept.as_ref() == options => return Ok(()),
        (_, Some(options)) => {
            Some(vault.seal(&serde_json::to_string(options).map_err(Error::internal)?)?)
        }
        (kept, None) => {
            let released =
                kept.map_or(Ok(()), |kept| freshet_connectors::source(&kept)?.release(group));
            released.inspect_err(|error| {
                tracing::warn!("cannot drop the slot {group} yet: {:?}", error.code())
            })?;
            None
        }
    };
    shared.commit(Commit {
        documents: vec![(name, contents.map(|sealed| sealed.into_bytes().into()))],
        ..Commit::default()
    })?;
    Ok(())
}
