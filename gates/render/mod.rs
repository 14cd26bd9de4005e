//! From a report to what is printed.

pub mod advice;
pub mod answer;
pub mod comment;
mod console;
mod failures;
pub mod files;
mod job_summary;
mod log_tail;
pub mod markdown;
pub mod review;
mod text;
pub mod verdicts;
mod view;
pub mod words;
mod wrap;

use std::io::{self, Write};

use anstream::AutoStream;

pub use console::Console;
pub use view::{Fact, Line, Row, Tone, View};

use self::wrap::Width;
use crate::args::{Format, OutputArgs};
use crate::report::Report;

/// With no `view`, the run ended in an error. False if the report could not be written.
pub fn show(report: &Report, view: Option<&View>, output: &OutputArgs) -> bool {
    let mut stderr = AutoStream::new(io::stderr().lock(), colour(output));
    // With standard error gone there is nobody left to tell.
    if let Some(error) = &report.error {
        _ = stderr.write_all(text::error(error, Width::of(io::stderr())).as_bytes());
    }
    if let Err(error) = job_summary::append(report, view) {
        _ = writeln!(stderr, "note   cannot write the job summary: {error}");
    }
    let written = match (output.format(), view) {
        (Format::Json, _) => serde_json::to_string_pretty(report)
            .map_err(io::Error::from)
            .and_then(|json| writeln!(io::stdout(), "{json}")),
        _ if let Some(script) = &report.script => io::stdout().write_all(script.as_bytes()),
        (Format::Text, Some(view)) => AutoStream::new(io::stdout().lock(), colour(output))
            .write_all(text::view(view, output, Width::of(io::stdout())).as_bytes()),
        (Format::Text, None) => Ok(()),
        (Format::Markdown, _) => {
            io::stdout().write_all(markdown::document(report, view).as_bytes())
        }
    };
    match written {
        // A reader that has seen enough, such as `head`, is no failure.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            _ = writeln!(stderr, "error  cannot write the report: {error}");
            false
        }
        _ => true,
    }
}

fn colour(output: &OutputArgs) -> anstream::ColorChoice {
    match output.color {
        clap::ColorChoice::Auto => anstream::ColorChoice::Auto,
        clap::ColorChoice::Always => anstream::ColorChoice::Always,
        clap::ColorChoice::Never => anstream::ColorChoice::Never,
    }
}
