//! Prints a command's reply as text, Markdown or JSON.

mod console;
mod markdown;
mod text;

use std::fs::File;
use std::io::{self, Write};

use anstream::AutoStream;
pub use console::Console;
use landgate_common::ErrorKind;
use landgate_common::engine::SavedReport;

use self::text::Width;
use crate::args::{Format, OutputArgs};
use crate::reply::CommandReply;
use crate::report::ReportDocument;

/// Prints the reply of `command`, and returns false if it could not be written.
pub fn show(command: &str, reply: &CommandReply, notes: &[String], output: &OutputArgs) -> bool {
    let CommandReply { conclusion, report, view, .. } = reply;
    let outcome = conclusion.outcome();
    let error = conclusion.error();
    let as_markdown = || markdown::document(command, view.as_ref(), error, notes);

    // With standard error gone there is nobody left to tell, so failures to write there are ignored.
    let mut stderr = AutoStream::new(io::stderr().lock(), output.colour());
    if let Some(error) = error {
        _ = stderr.write_all(text::error(error, Width::of(io::stderr())).as_bytes());
    }
    // GitHub Actions has a summary for each job. Commands such as `status` have nothing to add to it.
    if let Some(summary) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|file| !file.is_empty())
        && (error.is_some() || view.as_ref().is_some_and(|view| view.base.is_some()))
        && let Err(error) = (File::options().append(true).create(true).open(summary))
            .and_then(|mut file| writeln!(file, "{}", as_markdown()))
    {
        _ = writeln!(stderr, "note   cannot write the job summary: {error}");
    }

    let written = match (output.format(), view) {
        (Format::Json, _) => {
            let document = ReportDocument {
                schema: SavedReport::SCHEMA,
                command,
                outcome,
                report,
                notes,
                error,
            };
            let json = serde_json::to_string_pretty(&document).map_err(io::Error::from);
            json.and_then(|json| writeln!(io::stdout(), "{json}"))
        }
        (_, Some(view)) if let Some(script) = &view.script => {
            io::stdout().write_all(script.as_bytes())
        }
        (Format::Text, Some(view)) => AutoStream::new(io::stdout().lock(), output.colour())
            .write_all(text::view(view, outcome, output, Width::of(io::stdout())).as_bytes()),
        (Format::Text, None) => Ok(()),
        (Format::Markdown, _) => io::stdout().write_all(as_markdown().as_bytes()),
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

/// Ends the output of `--watch`. A signal is how that is meant to end, so it is shown as no error.
pub fn end_watch(
    console: Console,
    CommandReply { conclusion, report, .. }: &CommandReply,
    output: &OutputArgs,
) -> bool {
    let error = conclusion.error().filter(|error| error.kind != ErrorKind::Interrupted);
    if error.is_some() {
        console.report_line(conclusion, report);
    }
    console.finish();
    let text = error.map(|error| text::error(error, Width::of(io::stderr()))).unwrap_or_default();
    AutoStream::new(io::stderr().lock(), output.colour()).write_all(text.as_bytes()).is_ok()
}
