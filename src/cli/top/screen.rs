//! The terminal while `top` holds it. Dropping the `Screen` gives it back as it was.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{execute, queue};
use signal_hook::consts::{SIGINT, SIGTERM};
use unicode_width::UnicodeWidthChar;

const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Screen {
    signalled: Arc<AtomicBool>,
}

pub enum Input {
    Key(char),
    Resize,
    Timeout,
    Quit,
}

impl Screen {
    pub fn open() -> io::Result<Screen> {
        let screen = Screen { signalled: Arc::default() };
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&screen.signalled))?;
        }
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, Hide)?;
        Ok(screen)
    }

    pub fn height(&self) -> io::Result<usize> {
        Ok(terminal::size()?.1.into())
    }

    /// Overwrites each line in place and in one write, so that nothing flickers.
    pub fn draw(&self, body: &str, footer: &str) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        // Clearing after a line that fills the last column would take its last character.
        let width = usize::from(width.saturating_sub(1));
        let footer_row = height.saturating_sub(1);
        let clear = Clear(ClearType::UntilNewLine);
        let mut frame = Vec::new();
        let mut lines = body.lines();
        for row in 0..footer_row {
            queue!(frame, MoveTo(0, row), Print(clip(lines.next().unwrap_or(""), width)), clear)?;
        }
        queue!(frame, MoveTo(0, footer_row), Print(clip(footer, width).reverse()), clear)?;
        io::stdout().write_all(&frame)?;
        io::stdout().flush()
    }

    pub fn wait(&self, deadline: Instant) -> io::Result<Input> {
        while !self.signalled.load(Ordering::Relaxed) {
            let remaining = deadline.saturating_duration_since(Instant::now());
            if event::poll(remaining.min(SIGNAL_CHECK_INTERVAL))? {
                if let Some(input) = interpret(event::read()?) {
                    return Ok(input);
                }
            } else if remaining <= SIGNAL_CHECK_INTERVAL {
                return Ok(Input::Timeout);
            }
        }
        Ok(Input::Quit)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only if the terminal is gone, and then there is nothing to restore.
        let _ = execute!(io::stdout(), Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

fn interpret(event: Event) -> Option<Input> {
    match event {
        Event::Resize(..) => Some(Input::Resize),
        Event::Key(key) => match key.code {
            KeyCode::Esc | KeyCode::Char('q') => Some(Input::Quit),
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => Some(Input::Quit),
            KeyCode::Char(letter) => Some(Input::Key(letter)),
            _ => None,
        },
        _ => None,
    }
}

fn clip(line: &str, width: usize) -> &str {
    let mut used = 0;
    let overflow = line.char_indices().find(|(_, c)| {
        used += c.width().unwrap_or(0);
        used > width
    });
    overflow.map_or(line, |(index, _)| &line[..index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_clipped_by_width_on_screen() {
        assert_eq!([0, 2, 3, 9].map(|width| clip("a注文", width)), ["", "a", "a注", "a注文"]);
    }
}
