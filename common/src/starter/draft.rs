//! The checks for one kind of project, and their text.

use std::fmt::Write;

use toml::Value;

use crate::config::CheckKind;

#[derive(Default)]
pub struct Draft {
    pub project: &'static str,
    /// One line, above its checks.
    pub comment: &'static str,
    /// Each program that must be on `PATH`, and how to get it.
    pub tools: Vec<(&'static str, &'static str)>,
    pub setup: Option<String>,
    pub warm: Option<&'static str>,
    pub toolchain: String,
    pub history: bool,
    pub checks: Vec<DraftCheck>,
    /// What the checks leave out, and what to add for it.
    pub gap: Option<String>,
}

pub struct DraftCheck {
    pub kind: CheckKind,
    name: String,
    pub run: String,
    junit: Option<String>,
}

impl DraftCheck {
    pub fn table(&self) -> String {
        format!("{}.{}", self.kind, self.name)
    }
}

impl Draft {
    pub fn guard(&mut self, name: impl Into<String>, run: impl Into<String>) {
        let (name, run) = (name.into(), run.into());
        self.checks.push(DraftCheck { kind: CheckKind::Guard, name, run, junit: None });
    }

    pub fn suite(&mut self, name: &str, run: impl Into<String>, junit: Option<&str>) {
        let (name, run, junit) = (name.to_owned(), run.into(), junit.map(str::to_owned));
        self.checks.push(DraftCheck { kind: CheckKind::Suite, name, run, junit });
    }

    pub fn text(&self) -> String {
        let mut text = format!("\n# {}", self.comment);
        for check in &self.checks {
            _ = writeln!(text, "\n[{}]", check.table());
            let keys = [
                ("setup", self.setup.as_deref().map(Value::from)),
                ("run", Some(check.run.as_str().into())),
                ("junit", check.junit.as_deref().map(Value::from)),
                ("warm", self.warm.map(|path| vec![path].into())),
                ("toolchain", Some(self.toolchain.as_str().into())),
                ("history", self.history.then_some(true.into())),
            ];
            text.extend(
                keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))),
            );
        }
        text
    }
}
