//! From a client's text to statements that can run, by way of the cache of plans.
//!
//! A text that the cache knows is scanned once, and neither tokenised nor parsed. Whenever anything
//! is amiss with a cached plan or a lifted literal, the statement is parsed and bound as it was
//! written, so every error comes from there.

use std::sync::Arc;

use freshet_sql::statement::Control;
use freshet_sql::{Outline, Parsed, Scanner};
use freshet_types::{Error, Result, SqlState, Type};

use super::Session;
use crate::state::SessionState;
use crate::statements::{Cached, Context, Key, PlanCache, Planned, Prepared};

/// A longer text, or a statement with more literals, is unlikely to come again and is not cached.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_LITERALS: usize = 128;
/// The buffers of a longer text are not kept for the next.
const MAX_BUFFERED_BYTES: usize = 1 << 10;

/// The statements of a simple query that have yet to run. None of them has a syntax error.
pub struct Script {
    /// Its only statement, if the cache had that.
    only: Option<Prepared>,
    statements: std::vec::IntoIter<Parsed>,
}

impl Script {
    pub fn is_empty(&self) -> bool {
        self.only.is_none() && self.statements.len() == 0
    }
}

/// A session's way into the cache.
#[derive(Default)]
pub(super) struct Plans {
    pub cache: Arc<PlanCache>,
    scanner: Scanner,
    key: Key,
}

impl Plans {
    /// The number of statements, if the cache may have them.
    fn scan(&mut self, text: &str, start: usize) -> Option<usize> {
        if text.len() > MAX_TEXT_BYTES { None } else { self.scanner.scan(text, start) }
    }

    /// Scans one statement of a text. Tells whether the cache may have it.
    fn scan_statement(&mut self, parsed: &Parsed) -> bool {
        let (text, span) = parsed.source();
        text.len() <= MAX_TEXT_BYTES
            && self.scan(&text[..span.end], span.start) == Some(1)
            && self.scanner.outline(text, 0).span == span
    }

    /// Looks up a statement of the text that was last scanned.
    fn find<'a>(
        &'a mut self,
        text: &'a str,
        statement: usize,
        declared: Option<&[Type]>,
        session: &SessionState,
    ) -> Option<(Cached, Outline<'a>)> {
        let outline = self.scanner.outline(text, statement);
        self.key.set(&outline, declared, session);
        Some((self.cache.get(&mut self.key, &outline)?, outline))
    }

    /// The statement that was last scanned, ready to run.
    fn recall(
        &mut self,
        text: &str,
        shared: Option<&Arc<str>>,
        declared: Option<&[Type]>,
        session: &SessionState,
    ) -> Option<Prepared> {
        let (cached, outline) = self.find(text, 0, declared, session)?;
        let text = shared.cloned().unwrap_or_else(|| text.into());
        match cached {
            Cached::Control(control) => {
                let parsed = Parsed::known(text, outline.span, Some(control));
                Some(Prepared::taking(parsed, declared.unwrap_or_default().to_vec()))
            }
            Cached::Plan(planned) => {
                let parsed = Parsed::known(text, outline.span.clone(), None);
                Prepared::lifted(parsed, planned, &outline, declared.is_some())
            }
        }
    }

    /// The statements of the text that was last scanned, if the cache has them all. Then it parses.
    fn recognize(
        &mut self,
        text: &str,
        count: usize,
        session: &SessionState,
    ) -> Option<Vec<Parsed>> {
        let (shared, mut statements) = (Arc::<str>::from(text), Vec::with_capacity(count));
        for statement in 0..count {
            let (cached, outline) = self.find(text, statement, None, session)?;
            let control = if let Cached::Control(control) = cached { Some(control) } else { None };
            statements.push(Parsed::known(shared.clone(), outline.span, control));
        }
        Some(statements)
    }

    fn add_control(&mut self, parsed: &Parsed, declared: Option<&[Type]>, session: &SessionState) {
        let control = match parsed.control() {
            // Applications keep tokens and keys in settings of their own.
            Some(Control::Set { name, .. }) if name.contains('.') => return,
            Some(control) if !control.has_statements() => control,
            _ => return,
        };
        if self.scan_statement(parsed) {
            let (outline, mut key) = (self.scanner.outline(parsed.source().0, 0), Key::default());
            key.set(&outline, declared, session);
            self.cache.insert(key, &outline, Cached::Control(control.clone()));
        }
    }

    /// Plans a statement with its literals lifted, and adds the plan to the cache. `None` if it is
    /// not one to cache, or has an error. Only queries and writes are, which hold no secret.
    pub fn add(
        cache: Arc<PlanCache>,
        parsed: &Parsed,
        declared: Option<&[Type]>,
        context: &mut Context,
    ) -> Result<Option<Prepared>> {
        let mut plans = Self { cache, scanner: Scanner::default(), key: Key::default() };
        if !parsed.is_query_or_write() || !plans.scan_statement(parsed) {
            return Ok(None);
        }
        let (text, span) = parsed.source();
        let outline = plans.scanner.outline(text, 0);
        if outline.literals.len() > MAX_LITERALS {
            return Ok(None);
        }
        let version = context.transaction.latest()?;
        let Ok(planned) = Planned::lifting(parsed, declared, &outline, &version, context) else {
            return Ok(None);
        };
        let (parsed, planned) = (Parsed::known(text.clone(), span, None), Arc::new(planned));
        let prepared = Prepared::lifted(parsed, planned.clone(), &outline, declared.is_some());
        if prepared.is_some() {
            plans.key.set(&outline, declared, context.session);
            plans.cache.insert(plans.key, &outline, Cached::Plan(planned));
        }
        Ok(prepared)
    }

    fn trim(&mut self, text: &str) {
        if text.len() > MAX_BUFFERED_BYTES {
            (self.scanner, self.key) = Default::default();
        }
    }
}

impl Session {
    /// Shares plans with the other sessions that have this cache, which must be of its database.
    #[must_use]
    pub fn with_plan_cache(mut self, cache: Arc<PlanCache>) -> Self {
        self.plans.cache = cache;
        self
    }

    /// Begins a simple query. Take each of its statements with [`Session::next_statement`].
    pub fn script(&mut self, sql: &str) -> Result<Script> {
        self.guard(|session| {
            let (plans, state) = (&mut session.plans, &*session.state);
            let (mut only, mut statements) = (None, None);
            match plans.scan(sql, 0) {
                Some(1) => only = plans.recall(sql, None, None, state),
                Some(count) => statements = plans.recognize(sql, count, state),
                None => {}
            }
            if only.is_none() && statements.is_none() {
                let parsed = session.parse(sql)?;
                for statement in &parsed {
                    session.plans.add_control(statement, None, &session.state);
                }
                statements = Some(parsed);
            }
            session.plans.trim(sql);
            let statements = statements.unwrap_or_default().into_iter();
            session.is_implicit_block = statements.len() > 1;
            Ok(Script { only, statements })
        })
    }

    /// The statement to [execute](Session::execute) next, once the one before it has run.
    pub fn next_statement(&mut self, script: &mut Script) -> Option<Prepared> {
        if script.only.is_some() {
            return script.only.take();
        }
        let parsed = script.statements.next()?;
        let (text, _) = parsed.source();
        let mut recalled = None;
        if parsed.is_query_or_write() && self.plans.scan_statement(&parsed) {
            recalled = self.plans.recall(text, Some(text), None, &self.state);
            self.plans.trim(text);
        }
        Some(recalled.unwrap_or_else(|| Prepared::uncached(parsed)))
    }

    /// As [`Session::prepare`], for a text of one statement. `None` if it has none.
    pub fn prepare_text(&mut self, sql: &str, declared: &[Type]) -> Result<Option<Prepared>> {
        self.guard(|session| {
            session.is_implicit_block = false;
            session.follow_system_defaults();
            let mut recalled = None;
            if session.plans.scan(sql, 0) == Some(1) {
                recalled = session.plans.recall(sql, None, Some(declared), &session.state);
            }
            session.plans.trim(sql);
            if let Some(prepared) = recalled {
                session.check_not_failed(prepared.parsed())?;
                if prepared.parsed().control().is_some()
                    || prepared.has_current_plan(&mut session.context())?
                {
                    return Ok(Some(prepared));
                }
            }
            let mut statements = session.parse(sql)?;
            if statements.len() > 1 {
                let message = "cannot insert multiple commands into a prepared statement";
                return Err(Error::new(SqlState::SYNTAX_ERROR, message));
            }
            let Some(parsed) = statements.pop() else { return Ok(None) };
            session.check_not_failed(&parsed)?;
            if parsed.is_query_or_write() {
                let cache = session.plans.cache.clone();
                let added = Plans::add(cache, &parsed, Some(declared), &mut session.context())?;
                if added.is_some() {
                    return Ok(added);
                }
            }
            session.plans.add_control(&parsed, Some(declared), &session.state);
            session.plans.trim(sql);
            let declared: Vec<_> = declared.iter().cloned().map(Some).collect();
            session.prepare(parsed, &declared).map(Some)
        })
    }

    /// How many texts this session has parsed, and how many plans it has made.
    pub fn compilations(&self) -> (u64, u64) {
        (self.texts_parsed, self.state.plans_made())
    }
}
