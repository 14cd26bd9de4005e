//! `landgate completions`, which generates a shell's completion script.

use clap_complete::Shell;
use landgate_common::model::Conclusion;

use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::View;

/// Print the script that completes landgate's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(landgate completions bash)
  landgate completions zsh >\"${fpath[1]}/_landgate\"
  landgate completions fish >~/.config/fish/completions/landgate.fish")]
pub struct Args {
    /// The shell that is to read it
    shell: Shell,
}

pub fn run(args: &Args) -> CommandReply {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::command_line(), "landgate", &mut script);
    let script = Some(String::from_utf8_lossy(&script).into_owned());
    let view = View { script: script.clone(), ..View::default() };
    CommandReply::new(Conclusion::Pass, Report { script, ..Report::default() }, view)
}
