//! A progress bar for the pieces of a copy, on standard error if that is a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use freshet_storage::remote::Place;
use freshet_types::Result;

const WIDTH: usize = 30;
const REDRAW: Duration = Duration::from_millis(100);

/// The place, showing what is fetched from it.
pub fn restoring(url: &str) -> Result<Box<dyn Place>> {
    watch(url, "Restoring", |place| Ok(Some(place.list()?.len())))
}

/// The place, showing what is sent to it. How much it lacks is not known beforehand.
pub fn backing_up(url: &str) -> Result<Box<dyn Place>> {
    watch(url, "Backing up", |_| Ok(None))
}

fn watch(
    url: &str,
    title: &'static str,
    count_pieces: impl FnOnce(&mut dyn Place) -> Result<Option<usize>>,
) -> Result<Box<dyn Place>> {
    let mut place = freshet_connectors::place(url)?;
    if !io::stderr().is_terminal() {
        return Ok(place);
    }
    let total = count_pieces(&mut *place)?.filter(|total| *total > 0);
    Ok(Box::new(Bar {
        place,
        title,
        total,
        pieces: 0,
        bytes: 0,
        started: Instant::now(),
        drawn: None,
    }))
}

struct Bar {
    place: Box<dyn Place>,
    title: &'static str,
    total: Option<usize>,
    pieces: usize,
    bytes: usize,
    started: Instant,
    drawn: Option<Instant>,
}

impl Bar {
    fn advance(&mut self, bytes: usize) {
        (self.pieces, self.bytes) = (self.pieces + 1, self.bytes + bytes);
        if self.drawn.is_some_and(|at| at.elapsed() < REDRAW) && Some(self.pieces) != self.total {
            return;
        }
        self.drawn = Some(Instant::now());
        let bar = match self.total {
            Some(total) => "=".repeat(WIDTH * self.pieces.min(total) / total),
            None => " ".repeat(self.pieces % (WIDTH - 2)) + "<=>",
        };
        let (mebibytes, seconds) = (self.bytes as f64 / f64::from(1 << 20), self.started.elapsed());
        let figures = format!("{mebibytes:.1} MiB in {} s", seconds.as_secs());
        write!(io::stderr(), "\r{} [{bar:WIDTH$}] {figures}\x1b[K", self.title).ok();
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.drawn.and_then(|_| write!(io::stderr(), "\r\x1b[K").ok());
    }
}

impl Place for Bar {
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        self.place.get(name).inspect(|found| self.advance(found.as_ref().map_or(0, Vec::len)))
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.place.put(name, bytes).inspect(|()| self.advance(bytes.len()))
    }

    fn swap(&mut self, name: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool> {
        self.place.swap(name, old, new)
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.place.remove(name)
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.place.list()
    }
}
