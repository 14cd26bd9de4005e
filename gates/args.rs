//! The groups of flags that commands share, and the engine's requests that they stand for.

use std::ffi::OsString;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Arg, Args, ColorChoice, ValueEnum};
use landgate_common::config::{CheckTable, JunitGlob, TimeLimit, VariableName};
use landgate_common::engine::{CheckOptions, CheckRequest, Selection, Source};
use landgate_common::model::{ChangeName, Method, PathSet, is_path};
use landgate_common::{Error, Result};

/// This leaves room for the most changes that a run takes, under long names.
const MAX_INPUT_BYTES: u64 = 2 << 20;

/// The arguments of [`CheckArgs`], which a command that runs no check has no use for.
pub const CHECK_ARGS: [&str; 10] = [
    "command",
    "timeout",
    "junit",
    "warm",
    "pass_env",
    "rerun",
    "jobs",
    "sandbox",
    "trust",
    "sign_with",
];

// The flags that say which changes a command is about. clap would show a doc comment as help.
#[derive(Args)]
#[command(next_help_heading = None)]
pub struct ChangeArgs {
    /// A pull request (12, 12@3fa9c1e, its URL), a branch, a commit, or a work tree as it is on disk
    /// (., ../x); `-` reads standard input [default: the open pull requests against the base]
    #[arg(value_name = "CHANGE", value_parser = names_in)]
    changes: Vec<Names>,

    /// Take the local branches that are not in the base yet
    #[arg(long, conflicts_with = "changes")]
    branches: bool,

    /// Take the work trees that differ from the base, uncommitted work included
    #[arg(long, conflicts_with_all = ["changes", "branches"])]
    worktrees: bool,
}

/// The names that one argument stands for.
#[derive(Clone)]
struct Names(Vec<String>);

// The flags that say what changes land on.
#[derive(Args)]
#[command(next_help_heading = "Repository")]
pub struct PlaceArgs {
    /// What changes land on [default: the remote's default branch, as it is now]
    #[arg(long, value_name = "REV")]
    base: Option<String>,

    /// Where the base and pull requests are [default: upstream, origin, or the only remote]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,

    /// The repository on the forge, where the remote's URL does not tell
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,

    /// The forge's address, where the remote's URL does not tell; your token is sent there
    #[arg(long, value_name = "URL")]
    forge_url: Option<String>,

    /// A program that prints the forge's token; it is run again when that token has ended
    #[arg(long, value_name = "CMD")]
    token_command: Option<String>,
}

// The same, and by which rules.
#[derive(Args)]
#[command(next_help_heading = "Repository")]
pub struct SourceArgs {
    #[command(flatten)]
    place: PlaceArgs,

    /// How a change lands: merge, squash or rebase [default: the policy's, or merge]
    #[arg(long)]
    method: Option<Method>,

    /// Use this policy in place of the base's landgate.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Do not contact the remote or the forge; the base may be old
    #[arg(long)]
    offline: bool,
}

// The flags that say which checks run, and how.
#[derive(Args)]
#[command(next_help_heading = "Checks")]
pub struct CheckArgs {
    /// Let one more variable through to the checks
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<VariableName>,

    /// Do not reuse stored verdicts
    #[arg(long)]
    rerun: bool,

    /// Run the checks in the sandbox, as a policy with [sandbox] does
    #[arg(long)]
    sandbox: bool,

    /// Run a stranger's pull request outside the sandbox, where it can read your token
    #[arg(long)]
    trust: bool,

    /// Sign and share new passes with this SSH private key [env: LANDGATE_SIGNING_KEY]
    #[arg(long, value_name = "KEY")]
    sign_with: Option<PathBuf>,

    /// Checks at once, counting the suites of every landgate in this repository
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,

    /// How long COMMAND may take, such as 90s
    #[arg(long, value_name = "TIME", requires = "command")]
    timeout: Option<TimeLimit>,

    /// The JUnit files that COMMAND writes, from the tree's root
    #[arg(long, value_name = "GLOB", requires = "command")]
    junit: Option<JunitGlob>,

    /// An untracked path to keep between trees for COMMAND, such as target
    #[arg(long, value_name = "PATH", requires = "command")]
    warm: Vec<String>,

    /// Use this one check, run without a shell, in place of the configured ones
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

// The flags that say how the answer is shown.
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
    color: ColorChoice,
}

/// The form in which the answer is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

impl ChangeArgs {
    /// Replaces the help of `CHANGE`. It is for `mut_args`, since `mut_arg` would move the argument
    /// behind `-- COMMAND`.
    pub fn described_as(help: &'static str) -> impl FnMut(Arg) -> Arg {
        move |arg| if arg.get_id() == "changes" { arg.help(help) } else { arg }
    }

    pub fn selection(&self) -> Result<Selection> {
        if self.worktrees {
            return Ok(Selection::WorkTrees);
        } else if self.changes.is_empty() {
            return Ok(if self.branches { Selection::Branches } else { Selection::Default });
        }
        let names = self.changes.iter().flat_map(|names| &names.0);
        parse_names(names).map(Selection::Named)
    }
}

/// Reads words that may each list several changes. A folder's path is one name, whatever it holds.
pub fn parse_names<'w>(words: impl IntoIterator<Item = &'w String>) -> Result<Vec<ChangeName>> {
    let names = |word: &'w String| {
        if is_path(word) && Path::new(word).is_dir() {
            vec![word.as_str()]
        } else {
            word.split(',').map(str::trim).collect()
        }
    };
    ChangeName::parse_each(words.into_iter().flat_map(names))
}

fn names_in(argument: &str) -> io::Result<Names> {
    if argument != "-" {
        return Ok(Names(vec![argument.to_owned()]));
    }
    let text = io::read_to_string(io::stdin().take(MAX_INPUT_BYTES + 1))?;
    if text.len() as u64 > MAX_INPUT_BYTES {
        let cause = "standard input holds more than 2 MiB; a run takes at most 5000 changes";
        return Err(io::Error::other(cause));
    }
    Ok(Names(text.trim_start_matches('\u{feff}').split_whitespace().map(str::to_owned).collect()))
}

impl PlaceArgs {
    pub fn source(&self) -> Source {
        Source {
            base: self.base.clone(),
            remote: self.remote.clone(),
            repo: self.repo.clone(),
            forge_url: self.forge_url.clone(),
            token_command: self.token_command.clone(),
            ..Source::default()
        }
    }
}

impl SourceArgs {
    pub fn source(&self) -> Source {
        let Self { method, offline, .. } = *self;
        Source { method, config: self.config.clone(), offline, ..self.place.source() }
    }
}

/// clap's own `env` would make this variable clash with flags such as --report.
pub fn signing_key_from_environment() -> Option<PathBuf> {
    std::env::var_os("LANDGATE_SIGNING_KEY").filter(|it| !it.is_empty()).map(PathBuf::from)
}

impl CheckArgs {
    /// Makes `--sign-with` an error, for a command whose passes nobody else could use.
    pub fn without_signing(sign_with: Arg) -> Arg {
        let refuse = |_: &str| Err::<PathBuf, _>("this command shares no pass");
        sign_with.hide(true).value_parser(refuse)
    }

    pub fn options(&self) -> Result<CheckOptions> {
        let warm = PathSet::try_from(self.warm.clone()).map_err(|cause| {
            Error::usage(format!("--warm {cause}"), "give a path such as `target`")
        })?;
        let command = self.command.split_first().map(|(program, arguments)| CheckTable {
            timeout: self.timeout,
            junit: self.junit.clone(),
            warm,
            ..CheckTable::for_command(program.clone(), arguments.to_vec())
        });
        let signing_key = self.sign_with.clone().or_else(signing_key_from_environment);
        let Self { rerun, jobs, sandbox, .. } = self;
        let pass_env = self.pass_env.clone();
        Ok(CheckOptions {
            command,
            pass_env,
            rerun: *rerun,
            jobs: *jobs,
            sandbox: *sandbox,
            trust: self.trust,
            signing_key,
        })
    }

    pub fn request(&self, source: &SourceArgs, changes: Selection) -> Result<CheckRequest> {
        Ok(CheckRequest { source: source.source(), changes, checks: self.options()? })
    }
}

impl OutputArgs {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format.unwrap_or(Format::Text) }
    }

    pub fn colour(&self) -> anstream::ColorChoice {
        match self.color {
            ColorChoice::Auto => anstream::ColorChoice::Auto,
            ColorChoice::Always => anstream::ColorChoice::Always,
            ColorChoice::Never => anstream::ColorChoice::Never,
        }
    }

    /// Names two flags that cannot go together. clap would miss them on either side of the subcommand.
    pub fn clash(&self) -> Option<&'static str> {
        if self.json && self.format.is_some() {
            Some("--json cannot be used with --format")
        } else {
            (self.quiet && self.verbose).then_some("--quiet cannot be used with --verbose")
        }
    }
}
