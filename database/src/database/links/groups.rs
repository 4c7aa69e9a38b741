//! Names the group of sources that follow one upstream database. Its slot there has that name.

use freshet_sql::Catalog;
use freshet_sql::catalog::Relation;
use freshet_storage::Identity;
use freshet_types::Result;
use ring::hmac;

use super::Links;

impl Links {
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
        Ok(name(&hmac::Key::new(hmac::HMAC_SHA256, &identity.to_bytes()), upstream))
    }

    /// Whether a source follows this upstream. One from format 1 does not say, but its group is
    /// named by its upstream and the secrets' key. So this is `None` if that key is not at hand.
    pub fn follows(
        &self,
        source: &Relation,
        upstream: &str,
        catalog: &Catalog,
    ) -> Result<Option<bool>> {
        let link = source.link.as_ref().expect("a source");
        if link.upstream.is_some() || link.identity.is_none() {
            return Ok(Some(link.upstream.as_deref() == Some(upstream)));
        }
        let keys = self.vault.keys.all()?;
        if keys.iter().any(|key| link.identity == Some(name(&key.as_hmac(), upstream))) {
            return Ok(Some(true));
        }
        Ok(self.vault.options(source, catalog).is_ok().then_some(false))
    }
}

fn name(key: &hmac::Key, upstream: &str) -> String {
    let tag = hmac::sign(key, upstream.as_bytes());
    let number = u64::from_be_bytes(*tag.as_ref().first_chunk().expect("it has 32 bytes"));
    format!("freshet_{number:016x}")
}
