//! How far a backup or a restore has come: a bar if standard error is a terminal, or else the log.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use freshet_storage::remote::Place;
use freshet_types::Result;

use super::Pace;

const WIDTH: usize = 30;
const REDRAW: Duration = Duration::from_millis(100);

/// The place, showing what is fetched from it.
pub fn restoring(url: &str) -> Result<Box<dyn Place>> {
    // If the place cannot be listed, reading it will say why.
    watch(url, "Restoring", |place| Some(place.list().ok()?.len()))
}

/// The place, showing what is sent to it. How much it lacks is not known beforehand.
pub fn backing_up(url: &str) -> Result<Box<dyn Place>> {
    watch(url, "Backing up", |_| None)
}

fn watch(
    url: &str,
    title: &'static str,
    count_objects: impl FnOnce(&mut dyn Place) -> Option<usize>,
) -> Result<Box<dyn Place>> {
    let mut place = freshet_connectors::place(url)?;
    let total = count_objects(&mut *place).filter(|total| *total > 0);
    let output = match io::stderr().is_terminal() {
        true => Output::Bar { drawn: None },
        false => Output::Log(Pace::start()),
    };
    let started = Instant::now();
    Ok(Box::new(Transfer { place, title, total, objects: 0, bytes: 0, started, output }))
}

struct Transfer {
    place: Box<dyn Place>,
    title: &'static str,
    total: Option<usize>,
    objects: usize,
    bytes: usize,
    started: Instant,
    output: Output,
}

enum Output {
    Bar { drawn: Option<Instant> },
    Log(Pace),
}

impl Transfer {
    fn advance(&mut self, bytes: usize) {
        (self.objects, self.bytes) = (self.objects + 1, self.bytes + bytes);
        let Self { title, total, objects, bytes, .. } = *self;
        match &mut self.output {
            Output::Log(pace) => {
                if pace.is_due() {
                    tracing::info!(objects, total, bytes, "{}", title.to_lowercase());
                }
            }
            Output::Bar { drawn } => {
                if drawn.is_none_or(|at| at.elapsed() >= REDRAW) || Some(objects) == total {
                    *drawn = Some(Instant::now());
                    self.draw();
                }
            }
        }
    }

    fn draw(&self) {
        let bar = match self.total {
            Some(total) => "=".repeat(WIDTH * self.objects.min(total) / total),
            None => " ".repeat(self.objects % (WIDTH - 2)) + "<=>",
        };
        let (mebibytes, seconds) = (self.bytes as f64 / f64::from(1 << 20), self.started.elapsed());
        let figures = format!("{mebibytes:.1} MiB in {} s", seconds.as_secs());
        write!(io::stderr(), "\r{} [{bar:WIDTH$}] {figures}\x1b[K", self.title).ok();
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if let Output::Bar { drawn: Some(_) } = self.output {
            write!(io::stderr(), "\r\x1b[K").ok();
        }
    }
}

impl Place for Transfer {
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

    fn warnings(&mut self) -> Vec<String> {
        self.place.warnings()
    }
}
