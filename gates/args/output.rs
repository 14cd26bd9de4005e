//! How the answer is shown.

use clap::{Args, ColorChoice, ValueEnum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The form of the report [default: text]
    #[arg(long, global = true, value_enum)]
    format: Option<Format>,

    /// Short for --format json
    #[arg(long, global = true)]
    json: bool,

    /// Print the answer alone
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// Also show each stage with its time, and lists in full
    #[arg(short, long, global = true)]
    pub verbose: bool,

    /// When to use colour
    #[arg(long, global = true, value_enum, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

impl OutputArgs {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format.unwrap_or(Format::Text) }
    }

    /// clap's own test would miss two flags that stand on either side of the subcommand.
    pub(super) fn clash(&self) -> Option<&'static str> {
        if self.json && self.format.is_some() {
            Some("--json cannot be used with --format")
        } else {
            (self.quiet && self.verbose).then_some("--quiet cannot be used with --verbose")
        }
    }
}
