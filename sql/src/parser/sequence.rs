//! The options of a sequence, which an identity column takes too.

use freshet_types::Result;

use super::Parser;
use super::ast::SequenceOptions;

impl Parser<'_> {
    pub fn sequence_options(&mut self) -> Result<SequenceOptions> {
        let mut options = SequenceOptions::default();
        loop {
            if self.eat("as") {
                options.ty = Some(self.type_name()?);
            } else if self.eat("increment by") || self.eat("increment") {
                options.increment = Some(self.integer()?);
            } else if self.eat("start with") || self.eat("start") {
                options.start = Some(self.integer()?);
            } else if self.eat("restart with") || self.eat("restart") {
                let start = self.next;
                options.restart = Some(self.integer().inspect_err(|_| self.next = start).ok());
            } else if self.sees("minvalue") || self.eat("no minvalue") {
                options.min = Some(self.after("minvalue", Self::integer)?);
            } else if self.sees("maxvalue") || self.eat("no maxvalue") {
                options.max = Some(self.after("maxvalue", Self::integer)?);
            } else if self.eat("cache") {
                options.cache = Some(self.integer()?);
            } else if let Some(cycles) = self.choose(&[("cycle", true), ("no cycle", false)]) {
                options.cycles = Some(cycles);
            } else if self.eat("owned by") {
                options.owned_by = Some(if self.eat("none") { None } else { Some(self.name()?) });
            } else if self.eat("sequence name") {
                options.name = Some(self.name()?);
            } else if let Some(is) = self.choose(&[("unlogged", true), ("logged", false)]) {
                options.is_unlogged = Some(is);
            } else {
                return Ok(options);
            }
        }
    }
}
