//! The statements that only a dump needs.

use super::{Ident, Name, Setting};

#[derive(Clone, Debug)]
pub enum Restore {
    CreateDatabase { name: Ident, options: Vec<Setting> },
    DropDatabase { name: Ident, if_exists: bool },
    DatabaseOwner { name: Ident, owner: Ident },
    DropRule { name: Ident, table: Name, if_exists: bool, cascade: bool },
}
