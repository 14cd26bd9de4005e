//! Writes the command that the user should run next, so that it can be pasted into a shell.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use landgate_common::config::{JunitGlob, VariableName};
use landgate_common::engine::{CheckOptions, Source};
use landgate_common::model::{ChangeResult, Findings, redact};

/// The flags of this run that the next one needs too.
#[derive(Default)]
pub struct Next {
    source: Vec<String>,
    checks: Vec<String>,
    /// Maps the id of each change that was named at one head only to that name, such as `12@3fa9c1e`.
    pins: HashMap<String, String>,
}

impl Next {
    /// `folder` is the value of `-C`.
    pub fn new(folder: Option<&Path>, source: &Source) -> Self {
        let flags = [
            flag("--base", &source.base),
            flag("--remote", &source.remote),
            flag("--repo", &source.repo),
            flag("--forge-url", source.forge_url.as_deref().map(redact::urls)),
            flag("--method", source.method),
            flag("--config", source.config.as_deref().map(Path::display)),
            if source.offline { vec!["--offline".to_owned()] } else { Vec::new() },
            flag("-C", folder.map(Path::display)),
        ];
        Self { source: flags.concat(), ..Self::default() }
    }

    /// Keeps the pins of the changes, or the next command would run whatever has been pushed since.
    pub fn with_pins(self, findings: &Findings) -> Self {
        let pinned = |ChangeResult { change, .. }: &ChangeResult| {
            Some((change.id.to_string(), format!("{}@{}", change.id, change.pin.as_ref()?)))
        };
        Self { pins: findings.changes.iter().filter_map(pinned).collect(), ..self }
    }

    pub fn with_checks(self, options: &CheckOptions) -> Self {
        let mut flags = vec![
            flag("--pass-env", options.pass_env.iter().map(VariableName::as_str)),
            flag("--jobs", Some(options.jobs).filter(|jobs| jobs.get() > 1)),
            if options.sandbox { vec!["--sandbox".to_owned()] } else { Vec::new() },
        ];
        if let Some(command) = &options.command {
            flags.extend([
                flag("--timeout", command.timeout),
                flag("--junit", command.junit.iter().map(JunitGlob::as_str)),
                flag("--warm", command.warm.patterns()),
                vec!["--".to_owned()],
                command.run.argv().iter().map(|word| word.to_string_lossy().into()).collect(),
            ]);
        }
        Self { checks: flags.concat(), ..self }
    }

    /// A job that takes a report may hold a token, and must not be told to run a change's code.
    pub fn or_report(self, report: Option<&Path>) -> Self {
        let Some(report) = report else { return self };
        Self { checks: flag("--report", [report.display()]), ..self }
    }

    /// A command of landgate's, without the flags for checks.
    pub fn command<'w>(&self, name: &'w str, words: impl IntoIterator<Item = &'w str>) -> String {
        let words = words.into_iter().map(|word| self.pins.get(word).map_or(word, String::as_str));
        shell_line(
            ["landgate", name]
                .into_iter()
                .chain(words)
                .chain(self.source.iter().map(String::as_str)),
        )
    }

    /// A command of landgate's that runs checks as this run did.
    pub fn checking<'w>(&self, name: &'w str, words: impl IntoIterator<Item = &'w str>) -> String {
        format!("{} {}", self.command(name, words), shell_line(&self.checks)).trim_end().to_owned()
    }
}

/// Repeats `name` before each of `values`.
fn flag(name: &str, values: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    values.into_iter().flat_map(|value| [name.to_owned(), value.to_string()]).collect()
}

/// Quotes `words` for a shell, on one line.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |word: &str| quoter.quote(word).unwrap_or_default().into_owned();
    // A terminal is shown a line break as `\n`, which a shell would not read back.
    let on_one_line = |word: &str| {
        if word.contains(['\n', '\t']) {
            let escaped = word.replace('\\', r"\\").replace('\n', r"\n").replace('\t', r"\t");
            format!(r#""$(printf %b {})""#, quote(&escaped))
        } else {
            quote(word)
        }
    };
    words.into_iter().map(|word| on_one_line(word.as_ref())).collect::<Vec<_>>().join(" ")
}
