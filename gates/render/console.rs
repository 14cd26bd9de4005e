//! Standard error while a run goes on: notes, and a progress bar on a terminal.

use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use anstream::AutoStream;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use landgate_common::Observer;
use parking_lot::Mutex;

use super::text;
use super::view::Tone;
use super::wrap::Width;
use crate::args::OutputArgs;

/// A bar that came sooner would only flicker.
const BAR_DELAY: Duration = Duration::from_secs(1);

pub struct Console {
    bar: ProgressBar,
    colour: anstream::ColorChoice,
    quiet: bool,
    verbose: bool,
    start: Instant,
    notes: Mutex<Vec<String>>,
}

impl Console {
    pub fn new(output: &OutputArgs) -> Self {
        let bar = ProgressBar::hidden();
        if !output.quiet {
            let bar = bar.clone();
            thread::spawn(move || {
                thread::sleep(BAR_DELAY);
                if !bar.is_finished() {
                    // It stays hidden unless standard error is a terminal.
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(Duration::from_millis(100));
                }
            });
        }
        let (quiet, verbose) = (output.quiet, output.verbose);
        Self {
            bar,
            colour: super::colour(output),
            quiet,
            verbose,
            start: Instant::now(),
            notes: Mutex::default(),
        }
    }

    /// Clears the bar, and gives the notes.
    pub fn finish(self) -> Vec<String> {
        self.detail("done");
        self.bar.finish_and_clear();
        self.notes.lock().clone()
    }

    fn print(&self, text: &str) {
        // A closed standard error is no reason to stop measuring.
        _ = self.bar.suspend(|| {
            AutoStream::new(io::stderr().lock(), self.colour).write_all(text.as_bytes())
        });
    }
}

impl Observer for Console {
    fn note(&self, note: String) {
        let mut notes = self.notes.lock();
        if !notes.contains(&note) {
            if !self.quiet {
                self.print(&text::paragraph("note", Tone::Warning, &note, Width::of(io::stderr())));
            }
            notes.push(note);
        }
    }

    fn stage(&self, name: &str, total: usize) {
        let template = if total > 1 {
            "{elapsed:>4} [{bar:20}] {pos}/{len} {wide_msg}"
        } else {
            "{elapsed:>4} {spinner} {wide_msg}"
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.bar.set_style(style.progress_chars("=> "));
        }
        self.bar.set_length(total as u64);
        self.bar.set_position(0);
        self.bar.set_message(text::inert(name));
        self.detail(&if total > 1 { format!("{name} ({total})") } else { name.to_owned() });
    }

    fn advance(&self, steps: usize) {
        self.bar.inc(steps as u64);
    }

    fn detail(&self, text: &str) {
        if self.verbose {
            self.print(&text::paragraph(
                &format!("{:5.2}s", self.start.elapsed().as_secs_f64()),
                Tone::Plain,
                text,
                Width::of(io::stderr()),
            ));
        }
    }
}
