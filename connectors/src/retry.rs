//! The retry policy of every request to another system.
//!
//! An error's SQLSTATE says what to do about it:
//!
//! | Error | Made by | What happens |
//! |---|---|---|
//! | May pass (class 08) | [`outage`](crate::outage) | [`retry`] repeats that request alone, so earlier ones are not lost |
//! | Too large (54000) | [`too_large`] | [`Halving`] sends the items in smaller parts |
//! | Will not pass (55000) | [`unfit`](crate::unfit) | The connector is `paused`, with the cause |
//!
//! An outage that outlasts the tries fails the connector, which shows as `retrying`.

use std::time::Duration;

use freshet_types::{Error, Result, SqlState, interrupt};

const TRIES: u32 = 6;
/// The delay after the first try. Each later one is twice as long.
const FIRST_DELAY: Duration = Duration::from_millis(100);
/// The longest `Retry-After` that is waited out.
const MAX_DELAY: Duration = Duration::from_secs(600);

/// The `wait` of [`retry`], for functions that pass it on.
pub type Sleep<'a> = &'a mut dyn FnMut(Duration) -> Result<()>;

/// Why one try failed. `?` makes one of any [`Error`].
pub struct Failure {
    pub error: Error,
    /// How long the other system asks to be left alone.
    pub retry_after: Option<Duration>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}

pub fn may_pass(error: &Error) -> bool {
    error.code().as_str().starts_with("08")
}

/// A request that may be accepted with fewer items in it.
pub fn too_large(message: impl Into<String>) -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)
}

pub fn is_too_large(error: &Error) -> bool {
    error.code() == SqlState::PROGRAM_LIMIT_EXCEEDED
}

/// Calls `request` until it succeeds, fails in a way that will not pass, or has had all its tries.
/// `wait` sleeps between the tries, and ends them by failing.
pub fn retry<T>(
    mut wait: impl FnMut(Duration) -> Result<()>,
    mut request: impl FnMut() -> Result<T, Failure>,
) -> Result<T> {
    let mut tries = 0;
    loop {
        let Failure { error, retry_after } = match request() {
            Ok(answer) => return Ok(answer),
            Err(failure) => failure,
        };
        if !may_pass(&error) {
            return Err(error);
        }
        let asked = retry_after.unwrap_or_default().min(MAX_DELAY);
        let backoff = (FIRST_DELAY * (1 << tries)).mul_f64(rand::random_range(0.5..1.0));
        tries += 1;
        if tries == TRIES {
            // The connector is started again soon, and must not come back before it was asked to.
            wait(asked)?;
            return Err(error);
        }
        wait(backoff.max(asked))?;
    }
}

/// The `wait` of work that has no host. It ends early if the thread's statement is interrupted.
pub fn sleep(duration: Duration) -> Result<()> {
    match interrupt::current() {
        Some(current) => interrupt::sleep(&current, duration),
        None => {
            std::thread::sleep(duration);
            Ok(())
        }
    }
}

/// Sends items in parts that the other system accepts, and remembers how large those may be.
#[derive(Default)]
pub struct Halving {
    max_items: Option<usize>,
}

impl Halving {
    /// Gives `send` consecutive parts of `items`, each until it succeeds. A part that is
    /// [`too_large`] is halved. Any other error ends the call, as does one item that is too large.
    pub fn send<I>(
        &mut self,
        mut items: &[I],
        mut send: impl FnMut(&[I]) -> Result<()>,
    ) -> Result<()> {
        while !items.is_empty() {
            let count = items.len().min(self.max_items.unwrap_or(usize::MAX));
            match send(&items[..count]) {
                Ok(()) => items = &items[count..],
                Err(error) if is_too_large(&error) && count > 1 => self.max_items = Some(count / 2),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
