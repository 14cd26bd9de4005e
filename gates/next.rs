//! The next command to run, written so that it can be pasted into a shell.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Display;

use crate::args::{CheckArgs, SourceArgs};
use crate::context::Context;
use crate::report::{ChangeReport, Report};
use crate::saved::ReportFile;

/// Flags of this run that the next one needs too.
#[derive(Clone, Default)]
pub struct Flags(Vec<String>);

impl Flags {
    pub fn values(mut self, flag: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.0.extend(values.into_iter().flat_map(|value| [flag.to_owned(), value.to_string()]));
        self
    }

    pub fn switch(mut self, flag: &str, is_on: bool) -> Self {
        self.0.extend(is_on.then(|| flag.to_owned()));
        self
    }

    pub fn command(self, command: &[OsString]) -> Self {
        let mut flags = self.switch("--", !command.is_empty());
        flags.0.extend(command.iter().map(|word| word.to_string_lossy().into_owned()));
        flags
    }
}

pub struct Next {
    source: Flags,
    checks: Flags,
    /// By id, the changes that were named at one head only.
    pins: HashMap<String, String>,
}

impl Next {
    /// It keeps the pins of the changes in `report`, or the next command would run whatever has been
    /// pushed since.
    pub fn new(context: &Context<'_>, source: &SourceArgs, report: &Report) -> Self {
        let pinned = |change: &ChangeReport| {
            Some((change.id.clone(), format!("{}@{}", change.id, change.pin.as_ref()?)))
        };
        Self {
            source: source.flags().values("-C", context.folder.map(|folder| folder.display())),
            checks: Flags::default(),
            pins: report.changes.iter().filter_map(pinned).collect(),
        }
    }

    pub fn with_checks(self, checks: &CheckArgs) -> Self {
        Self { checks: checks.flags(), ..self }
    }

    /// A job that takes a report may hold a token, and must not be told to run a change's code.
    pub fn or_report(self, file: Option<&ReportFile>) -> Self {
        let Some(file) = file else { return self };
        Self { checks: Flags::default().values("--report", [file.path.display()]), ..self }
    }

    /// A command that runs no check.
    pub fn looking<'w>(&self, command: &str, words: impl IntoIterator<Item = &'w str>) -> String {
        let words = words
            .into_iter()
            .map(|word| self.pins.get(word).map_or(word, String::as_str).to_owned());
        line(
            ["landgate", command]
                .map(str::to_owned)
                .into_iter()
                .chain(words)
                .chain(self.source.0.clone()),
        )
    }

    /// A command that runs checks, as this one did.
    pub fn judging<'w>(&self, command: &str, words: impl IntoIterator<Item = &'w str>) -> String {
        format!("{} {}", self.looking(command, words), line(&self.checks.0)).trim_end().to_owned()
    }
}

/// A command of landgate's that needs nothing from this run but its folder.
pub fn here(context: &Context<'_>, words: &[&str]) -> String {
    let folder = Flags::default().values("-C", context.folder.map(|folder| folder.display()));
    line(["landgate"].iter().chain(words).copied().chain(folder.0.iter().map(String::as_str)))
}

/// Any other command.
pub fn line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |word: &str| quoter.quote(word).unwrap_or_default().into_owned();
    // A terminal is shown a line break as `\n`, which a shell would not read back.
    let on_one_line = |word: &str| match word.contains(['\n', '\t']) {
        true => {
            let escaped = word.replace('\\', r"\\").replace('\n', r"\n").replace('\t', r"\t");
            format!(r#""$(printf %b {})""#, quote(&escaped))
        }
        false => quote(word),
    };
    words.into_iter().map(|word| on_one_line(word.as_ref())).collect::<Vec<_>>().join(" ")
}
