//! The latest line about each thing that a run waits for, redrawn in place on a terminal.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::prose::one_line;

const MOST_LINES: usize = 10;

static BOARD: Mutex<Board> = Mutex::new(Board {
    latest: BTreeMap::new(),
    lines_on_screen: 0,
});

pub(super) struct Board {
    latest: BTreeMap<String, String>,
    lines_on_screen: usize,
}

pub(super) fn board() -> MutexGuard<'static, Board> {
    BOARD.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn clear() {
    let mut board = board();
    board.latest.clear();
    let _ = std::io::stderr().write_all(board.erase().as_bytes());
}

impl Board {
    /// Tells whether the line has changed.
    pub(super) fn update(&mut self, subject: &str, line: &str) -> bool {
        self.latest
            .insert(subject.to_owned(), line.to_owned())
            .as_deref()
            != Some(line)
    }

    /// Tells whether the subject had a line.
    pub(super) fn remove(&mut self, subject: &str) -> bool {
        self.latest.remove(subject).is_some()
    }

    /// The control codes that take the drawn lines off the screen.
    pub(super) fn erase(&mut self) -> String {
        match std::mem::take(&mut self.lines_on_screen) {
            0 => String::new(),
            lines => format!("\x1b[{lines}F\x1b[J"),
        }
    }

    /// With wrapping off, each line takes one row, however narrow the terminal.
    pub(super) fn draw(&mut self) -> String {
        self.lines_on_screen = self.latest.len().min(MOST_LINES);
        self.latest
            .values()
            .take(MOST_LINES)
            .map(|line| format!("\x1b[?7l… {}\x1b[?7h\n", one_line(line)))
            .collect()
    }
}
