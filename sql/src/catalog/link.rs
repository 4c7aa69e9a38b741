//! How a source, a sink or a model reaches the world outside.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_engine::IndexId;
use serde::{Deserialize, Serialize};

use super::{Catalog, Oid, Relation, RelationKind};

/// The options that hold no credential, unless one is written into a URL. Any other is sealed.
const PLAIN_OPTIONS: &str = "anonymous batch_size brokers bucket ca_file cert_file channel concurrency \
    date_order decimal_handling decimal_separator delimiter dimensions encoding endpoint envelope escape_formulas \
    format header keep_cut_answers key_file max_backlog max_tokens model null object_id path provider \
    quotes refresh_interval region registry requests_per_minute sasl_mechanism skip_rows snapshot start \
    sslmode system table temperature time_zone timeout tls topic totals";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub connector: String,
    /// Without `connector`.
    pub options: BTreeMap<String, LinkOption>,
    /// A source whose columns follow those upstream.
    pub is_inferred: bool,
    /// A source with `on_error = 'skip'`, which can be read although it lacks some records.
    pub skips_errors: bool,
    /// What the outside knows it by. Sources that have the same one are followed together.
    pub identity: Option<String>,
    /// The upstream database of a source that has an identity.
    pub upstream: Option<String>,
    pub pause: Option<Pause>,
    /// The commit at which a sink was last resumed. The changes before it do not count against
    /// `max_backlog`.
    pub resumed_at: u64,
    /// The schema version that a source's last `RELOAD` gave it.
    pub reloaded_at: u32,
}

/// What has stopped a source or a sink until `RESUME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pause {
    User,
    Restore,
    /// A repair that gave up commits.
    Repair,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkOption {
    /// Encrypted, since it may hold a credential.
    Sealed(String),
    Secret(Oid),
    /// In the clear, so that a backup that is restored without the key still has it.
    Plain(String),
}

impl LinkOption {
    /// Whether an option is known to hold no credential.
    pub fn is_plain(name: &str, value: &str, is_of_model: bool) -> bool {
        let may_embed_credential =
            value.contains('@') || value.contains("://") && value.contains('?');
        match name {
            // A sink's key names columns, while a model's is a password.
            "key" => !is_of_model,
            // A webhook's path is often its password.
            "url" => is_of_model && !may_embed_credential,
            _ => PLAIN_OPTIONS.split(' ').any(|plain| plain == name) && !may_embed_credential,
        }
    }
}

impl Relation {
    /// Whether it is a source or a sink.
    pub fn is_connector(&self) -> bool {
        self.is_source() || matches!(self.kind, RelationKind::Sink { .. })
    }

    /// The indexes of a source's unreadable records, and of the error that they make its reads raise.
    pub fn rejection_indexes(&self) -> Option<[IndexId; 2]> {
        let own = self.indexes.first().filter(|_| self.is_source())?;
        Some([IndexId::rejections(self.oid), own.id.errors()])
    }

    pub fn is_paused(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.pause.is_some())
    }
}

impl Catalog {
    /// The model whose own index has this oid. A call names its model so, since it is bound to the
    /// answers in that index.
    pub fn model_with_answers(&self, answers: Oid) -> Option<&Arc<Relation>> {
        self.relations().find(|model| model.is_model() && model.indexes[0].oid == answers)
    }
}

impl Link {
    pub fn secrets(&self) -> impl Iterator<Item = Oid> {
        self.options.values().filter_map(|option| match option {
            LinkOption::Sealed(_) | LinkOption::Plain(_) => None,
            LinkOption::Secret(oid) => Some(*oid),
        })
    }
}
