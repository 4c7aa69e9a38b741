//! Names the group of sources that follow one upstream database. Its slot there has that name.

use freshet_sql::Catalog;
use freshet_sql::catalog::Relation;
use freshet_storage::Identity;
use freshet_types::Result;
use ring::hmac;

use super::Connectors;
use crate::recovery::format_1;
use crate::secrets::group_name;

impl Connectors {
    /// The group that follows this upstream already, or else a name that no other data folder gives.
    pub fn group_for(&self, upstream: &str, catalog: &Catalog) -> Result<String> {
        for source in catalog.relations().filter(|relation| relation.is_source()) {
            if self.follows(source, upstream, catalog)? == Some(true)
                && let Some(group) = source.link.as_ref().and_then(|link| link.identity.clone())
            {
                return Ok(group);
            }
        }
        let identity = Identity::of(&self.vault.keys.folder)?;
        let key = hmac::Key::new(hmac::HMAC_SHA256, &identity.to_bytes());
        Ok(group_name(hmac::sign(&key, upstream.as_bytes())))
    }

    /// Whether a source follows this upstream. `None` if that cannot be told.
    pub fn follows(
        &self,
        source: &Relation,
        upstream: &str,
        catalog: &Catalog,
    ) -> Result<Option<bool>> {
        match &source.link.as_ref().expect("a source").upstream {
            Some(followed) => Ok(Some(followed == upstream)),
            None => format_1::follows(source, upstream, &self.vault, catalog),
        }
    }
}
