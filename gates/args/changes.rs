//! Which changes are asked about.

use std::io::{self, Read};

use clap::{Arg, Args};
use landgate_common::Result;
use landgate_common::engine::Selection;
use landgate_common::model::change::ChangeName;

/// Room for the most changes that a run takes, under long names.
const MOST_INPUT_BYTES: u64 = 2 << 20;

#[derive(Args)]
#[command(next_help_heading = None)]
pub struct ChangeArgs {
    /// A pull request (12, 12@3fa9c1e, its URL), a branch or a commit; `-` reads standard input
    /// [default: the open pull requests against the base]
    #[arg(value_name = "CHANGE", value_parser = words)]
    changes: Vec<Words>,

    /// Take the local branches that are not in the base yet
    #[arg(long, conflicts_with = "changes")]
    branches: bool,
}

#[derive(Clone)]
struct Words(Vec<String>);

impl ChangeArgs {
    /// For `mut_args`. `mut_arg` would move it behind `-- COMMAND`.
    pub fn described_as(help: &'static str) -> impl FnMut(Arg) -> Arg {
        move |arg| if arg.get_id() == "changes" { arg.help(help) } else { arg }
    }

    pub fn asks_for_none(&self) -> bool {
        self.changes.is_empty() && !self.branches
    }

    pub fn selection(&self) -> Result<Selection> {
        if self.changes.is_empty() {
            return Ok(if self.branches { Selection::Branches } else { Selection::Default });
        }
        let words = self.changes.iter().flat_map(|words| &words.0);
        ChangeName::parse_all(words.map(String::as_str)).map(Selection::Named)
    }
}

fn words(argument: &str) -> io::Result<Words> {
    if argument != "-" {
        return Ok(Words(vec![argument.to_owned()]));
    }
    let text = io::read_to_string(io::stdin().take(MOST_INPUT_BYTES + 1))?;
    if text.len() as u64 > MOST_INPUT_BYTES {
        return Err(io::Error::other(
            "standard input holds more than 2 MiB; a run takes at most 5000 changes",
        ));
    }
    Ok(Words(text.trim_start_matches('\u{feff}').split_whitespace().map(str::to_owned).collect()))
}
