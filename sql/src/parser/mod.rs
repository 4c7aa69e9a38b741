//! SQL text to syntax trees.

use freshet_types::Result;

use crate::statement::Control;

/// One statement, whose names mean nothing yet.
#[derive(Clone, Debug)]
pub struct Parsed {
    control: Option<Control>,
}

impl Parsed {
    /// What it binds to, if it is about the session or its transaction.
    pub fn control(&self) -> Option<&Control> {
        self.control.as_ref()
    }
}

/// The statements of a text, without the empty ones.
pub fn parse(_text: &str) -> Result<Vec<Parsed>> {
    todo!()
}
