//! The options of a regular expression, as letters give them.

use freshet_types::{Error, Result};

use crate::functions::invalid_parameter;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Flags {
    pub global: bool,
    pub(super) ignores_case: bool,
    /// `.` and negated classes stop at a newline.
    pub(super) stops_at_newline: bool,
    pub(super) anchors_lines: bool,
    pub(super) expanded: bool,
    pub(super) literal: bool,
}

impl Flags {
    pub fn with(mut self, letters: &str) -> Result<Flags> {
        for letter in letters.chars() {
            match letter {
                'g' => self.global = true,
                'i' | 'c' => self.ignores_case = letter == 'i',
                'x' | 't' => self.expanded = letter == 'x',
                'q' => self.literal = true,
                'n' | 'm' | 'p' | 'w' | 's' => {
                    self.stops_at_newline = matches!(letter, 'n' | 'm' | 'p');
                    self.anchors_lines = matches!(letter, 'n' | 'm' | 'w');
                }
                'b' | 'e' => {
                    return Err(Error::unsupported(format!(
                        "the regular expression option \"{letter}\""
                    )));
                }
                _ => {
                    return Err(invalid_parameter(format!(
                        "invalid regular expression option: \"{letter}\""
                    )));
                }
            }
        }
        Ok(self)
    }
}
