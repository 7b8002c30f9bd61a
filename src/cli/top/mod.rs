//! `warrenmq top`: full screen on a terminal, and otherwise one sample after another.

mod sample;
mod screen;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;

use super::api::Api;
use super::output::{self, Output, escape};
use super::{Action, input};
use sample::{Order, Sample};
use screen::{Input, Screen};

const QUEUES_WITHOUT_SCREEN: usize = 20;
const KEYS: &str = "Order queues by: m messages, p publish rate, d delivery rate.  q quits.";

#[derive(Args)]
pub struct Top {
    /// Time between samples
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = input::duration)]
    interval: Duration,
    /// Which queues come first
    #[arg(long, value_name = "ORDER", default_value = "messages")]
    sort: Order,
    /// Print this many samples and stop
    #[arg(long, value_name = "N")]
    count: Option<NonZeroUsize>,
}

impl Action for Top {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        // Taken first, so that a wrong address or password is an error and not an empty screen.
        let first = Sample::fetch(api, self.sort, QUEUES_WITHOUT_SCREEN, None)?;
        if io::stdout().is_terminal() && !output.json && self.count.is_none() {
            self.watch(api, first)
        } else {
            self.print(api, output, first)
        }
    }
}

impl Top {
    fn print(self, api: &Api, output: &Output, mut sample: Sample) -> Result<()> {
        for _ in 0..self.count.map_or(usize::MAX, usize::from) {
            thread::sleep(self.interval);
            sample = Sample::fetch(api, self.sort, QUEUES_WITHOUT_SCREEN, Some(&sample))?;
            if output.json {
                output::print_line(&output::escape_json(&serde_json::to_string(&sample)?))?;
            } else {
                output::print_line(&(sample.describe(api) + "\n"))?;
            }
        }
        Ok(())
    }

    /// Outlasts a restart of the broker, showing the last sample meanwhile.
    fn watch(mut self, api: &Api, mut sample: Sample) -> Result<()> {
        let screen = Screen::open()?;
        let mut footer = KEYS.to_owned();
        let mut due = Instant::now() + self.interval;
        loop {
            screen.draw(&sample.describe(api), &footer)?;
            match screen.wait(due)? {
                Input::Quit => return Ok(()),
                Input::Key('m') => self.sort = Order::Messages,
                Input::Key('p') => self.sort = Order::Published,
                Input::Key('d') => self.sort = Order::Delivered,
                Input::Key(_) | Input::Resize => continue,
                Input::Timeout => {}
            }
            match Sample::fetch(api, self.sort, screen.height()?, Some(&sample)) {
                Ok(next) => (sample, footer) = (next, KEYS.to_owned()),
                Err(error) => footer = format!("STALE: {}", escape(&error.to_string())),
            }
            due = Instant::now() + self.interval;
        }
    }
}
