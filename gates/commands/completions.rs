use clap_complete::Shell;
use landgate_common::model::verdict::Outcome;

use crate::render::View;
use crate::report::Report;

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

/// The script is printed in place of the view.
pub fn run(args: &Args, report: &mut Report) -> View {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::command_line(), "landgate", &mut script);
    report.script = Some(String::from_utf8_lossy(&script).into_owned());
    report.outcome = Outcome::Pass;
    View::new(report, Vec::new(), Vec::new(), String::new())
}
