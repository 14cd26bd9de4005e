//! The command line of landgate, and the ways in which it shows an answer. **Internal**: this library
//! exists for the six binaries, and nothing in it is a stable API.

#![doc(hidden)]

mod args;
mod commands;
mod explain;
mod next;
mod pages;
mod queue_report;
mod queue_text;
mod render;
mod reply;
mod report;
mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use landgate_common::config::Config;
use landgate_common::engine::{FirstFound, Invocation};
use landgate_common::model::Outcome;
use landgate_common::model::redact::CommandLine;
use landgate_common::process::{signals, silence};
use landgate_common::{Error, Result};
use schemars::Schema;
use schemars::generate::SchemaSettings;

use crate::args::OutputArgs;
use crate::commands::{Command, CommandContext};
use crate::render::Console;
use crate::reply::CommandReply;
use crate::report::ReportDocument;

/// Builds the exact tree that would land, and gives a verdict about that tree alone.
#[derive(Parser)]
#[command(name = "landgate", version, propagate_version = true, max_term_width = 80)]
#[command(after_help = "\
Exit codes: 0 pass, 1 finding, 2 unmeasured, 3 conflict.

Examples:
  landgate check            would this work tree land?
  landgate submit           land this branch, and tell me
  landgate order 12 15 17   which conflict with each other?")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = "Repository")]
    folder: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,
}

/// Each of these subcommands is also a program, `landgate-NAME`.
pub const GATES: [&str; 5] = ["order", "sequence", "tree-health", "landing-diff", "plan-suite"];

/// The definition of the command line, from which man pages and completions are generated.
pub fn command_line() -> clap::Command {
    // clap lists all subcommands under one heading.
    let command = Cli::command();
    let heading = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let mut listing = String::new();
    for (title, names) in commands::GROUPS {
        listing += &format!("{heading}{title}:{heading:#}\n");
        for name in names {
            let about = command.find_subcommand(name).and_then(clap::Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            let about = textwrap::fill(&about, 64).replace('\n', &format!("\n{:16}", ""));
            listing += &format!("  {literal}{name:12}{literal:#}  {about}\n");
        }
        listing.push('\n');
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

/// The JSON Schemas of the report as it is written and of the config as it is read, by name.
pub fn schemas() -> [(&'static str, Schema); 2] {
    let settings = SchemaSettings::draft2020_12;
    [
        (
            "report",
            settings().for_serialize().into_generator().into_root_schema_for::<ReportDocument>(),
        ),
        ("config", settings().into_generator().into_root_schema_for::<Config>()),
    ]
}

/// Returns the gate whose name this program was started under, as it is through a release's links.
pub fn named_gate() -> Option<&'static str> {
    let program = PathBuf::from(std::env::args_os().next()?);
    let name = program.file_name()?.to_str()?.strip_prefix("landgate-")?;
    GATES.into_iter().find(|gate| *gate == name)
}

/// Runs landgate. `gate` is the subcommand that the binary's name stands for, if any.
///
/// Once the arguments are parsed it returns and never exits, so that every guard is dropped.
pub fn main(gate: Option<&str>) -> ExitCode {
    let (cli, command_line) = parse(gate);
    let console = Console::new(&cli.output);
    let reply = run(&cli, &command_line, &console).unwrap_or_else(|error| console.failure(error));
    let is_shown = if console.is_watching() {
        render::end_watch(console, &reply, &cli.output)
    } else {
        render::show(&command_line.command, &reply, &console.finish(), &cli.output)
    };
    ExitCode::from(match signals::signal() {
        Some(signal) if !reply.outlasts_signal => 128 + signal as u8,
        // A verdict that nobody could read must not pass for one.
        _ if !is_shown => Outcome::Unmeasured.exit_code(),
        _ => reply.conclusion.outcome().exit_code(),
    })
}

/// Exits on bad usage, when there is nothing to clean up yet.
fn parse(gate: Option<&str>) -> (Cli, CommandLine) {
    let start = ["landgate"].into_iter().chain(gate).map(OsString::from);
    let words: Vec<OsString> = start.chain(std::env::args_os().skip(1)).collect();
    let matches = command_line().get_matches_from(&words);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some(clash) = cli.output.clash() {
        Cli::command().error(clap::error::ErrorKind::ArgumentConflict, clash).exit();
    }
    let words: Vec<String> = words[1..].iter().map(|word| word.to_string_lossy().into()).collect();
    (cli, CommandLine::new(matches.subcommand_name().unwrap_or_default(), &words))
}

fn run(cli: &Cli, command_line: &CommandLine, console: &Console) -> Result<CommandReply> {
    signals::listen().map_err(|cause| {
        let message = format!("cannot listen for signals: {cause}");
        Error::limit(message, "raise the limit on open files")
    })?;
    silence::read_limit()?;
    // As with git, paths on the command line start from the folder of `-C`.
    let folder = cli.folder.as_deref();
    if let Some(folder) = folder {
        std::env::set_current_dir(folder).map_err(|cause| {
            let message = format!("cannot enter {}: {cause}", folder.display());
            Error::repository(message, "give -C a folder in a clone")
        })?;
    }
    let here = folder.map(|_| Path::new("."));
    let first_found = &FirstFound::default();
    let invocation = Invocation { folder: here, first_found, command_line, observer: console };
    cli.command.run(&CommandContext { invocation, folder, console })
}
