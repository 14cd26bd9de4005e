//! What each build tool's rules produce, and how that is written as TOML.

use std::fmt::Write;

use toml::Value;

use super::project::join;
use super::shell::in_folder;
use crate::config::CheckKind;

/// Exit 125 is read as unmeasured, so nothing passes and no change is blamed.
const UNSET: &str = "echo 'set the command of this suite in landgate.toml'; exit 125";

/// The proposed checks for one build tool in one folder, and the keys that they share. Commands,
/// `warm`, `junit` and `members` are relative to that folder.
#[derive(Default)]
pub struct Draft {
    pub project: &'static str,
    pub folder: String,
    /// A one-line comment that is written above the checks.
    pub comment: &'static str,
    /// Each program that must be on `PATH`, and how to get it.
    pub tools: Vec<(String, &'static str)>,
    pub setup: Option<String>,
    /// Guards get this in place of `setup`, since they need less.
    pub guard_setup: Option<String>,
    pub lock: Option<LockFile>,
    pub warm: &'static [&'static str],
    pub toolchain: String,
    pub history: bool,
    pub paths: Vec<String>,
    /// The files that the tool looks for in the folders above the project, as patterns.
    pub inherits: &'static [&'static str],
    /// The subfolders whose projects of the same tool these checks take in.
    pub members: Vec<String>,
    pub checks: Vec<DraftCheck>,
    /// In a project that has no tests yet, this suite passes now, and runs those that come later.
    pub future_suite: Option<(&'static str, String)>,
    pub doubts: Vec<Doubt>,
}

/// A project's lock file.
pub struct LockFile {
    name: String,
    /// This command writes it anew if it is stale. It may start with a strict check, and `||`.
    update: String,
}

/// One proposed guard or suite.
pub struct DraftCheck {
    pub kind: CheckKind,
    pub name: String,
    /// This is `None` if the user has to choose the command.
    pub run: Option<String>,
    junit: Option<String>,
    /// The guard for a lock file installs nothing, and has no warm paths.
    is_for_lock: bool,
}

/// Something that the files do not settle, and the commands that may be right in its place.
pub struct Doubt {
    pub text: String,
    pub alternatives: Vec<String>,
}

impl DraftCheck {
    fn new(kind: CheckKind, name: &str, run: Option<String>) -> Self {
        Self { kind, name: name.to_owned(), run, junit: None, is_for_lock: false }
    }

    pub fn table(&self) -> String {
        format!("{}.{}", self.kind, self.name)
    }
}

impl Draft {
    pub fn guard(&mut self, name: &str, run: impl Into<String>) {
        self.checks.push(DraftCheck::new(CheckKind::Guard, name, Some(run.into())));
    }

    /// Adds a guard that fails if `update` has to alter the file `lock`. An install that refuses a
    /// stale lock file would not do, since in `setup` it cannot be told from a failed download.
    pub fn lock_guard(&mut self, name: &str, lock: &str, update: &str) {
        let run = format!("git diff --exit-code -- {lock}");
        let mut check = DraftCheck::new(CheckKind::Guard, name, Some(run));
        check.is_for_lock = true;
        self.lock = Some(LockFile { name: lock.to_owned(), update: update.to_owned() });
        self.checks.insert(0, check);
    }

    pub fn suite(&mut self, name: &str, run: impl Into<String>, junit: Option<&str>) {
        let mut check = DraftCheck::new(CheckKind::Suite, name, Some(run.into()));
        check.junit = junit.map(str::to_owned);
        self.checks.push(check);
    }

    /// Adds a suite under which no tree passes until the user has given it a command.
    pub fn unset_suite(&mut self, name: &str, why: impl Into<String>, alternatives: &[&str]) {
        self.checks.push(DraftCheck::new(CheckKind::Suite, name, None));
        self.doubt(why, alternatives);
    }

    pub fn doubt(&mut self, text: impl Into<String>, alternatives: &[&str]) {
        let alternatives = alternatives.iter().map(|&run| run.to_owned()).collect();
        self.doubts.push(Doubt { text: text.into(), alternatives });
    }

    pub fn suites(&self) -> impl Iterator<Item = &DraftCheck> {
        self.checks.iter().filter(|check| check.kind == CheckKind::Suite)
    }

    /// The command of the first suite that has one.
    pub fn tests(&self) -> Option<&str> {
        self.suites().find_map(|check| check.run.as_deref())
    }

    pub fn label(&self) -> String {
        match self.folder.as_str() {
            "" => self.project.to_owned(),
            folder => format!("{} in {folder}/", self.project),
        }
    }

    /// The check's command, as it runs from the tree's root.
    pub fn run(&self, check: &DraftCheck) -> String {
        check.run.as_ref().map_or(UNSET.to_owned(), |run| in_folder(&self.folder, run))
    }

    fn setup_of(&self, check: &DraftCheck) -> Option<String> {
        if check.is_for_lock {
            return self.lock.as_ref().map(|lock| lock.update.clone());
        }
        if check.kind == CheckKind::Suite {
            return self.setup.clone();
        }
        let setup = self.guard_setup.as_ref().or(self.setup.as_ref())?;
        match &self.lock {
            // A stale lock file fails its own guard, and must not leave the others unmeasured.
            Some(LockFile { update, .. }) => Some(format!("{update}\n{setup}\n")),
            None => Some(setup.clone()),
        }
    }

    fn doubts_as_comments(&self) -> String {
        let mut text = String::new();
        for doubt in &self.doubts {
            let lead = if doubt.alternatives.is_empty() { "" } else { " You may want:" };
            text += &comment(&format!("Unsure: {}.{lead}", doubt.text));
            for run in &doubt.alternatives {
                // A JSON string is a TOML string too, and is always on one line.
                let run = serde_json::Value::from(in_folder(&self.folder, run));
                text += &comment(&format!("  run = {run}"));
            }
        }
        text
    }

    pub fn text(&self) -> String {
        let command = |command: &str| Value::from(in_folder(&self.folder, command));
        let path = |path: &str| join(&globset::escape(&self.folder), path);
        let place = if self.folder.is_empty() { "" } else { "/: " };
        let mut text = format!("\n{}", comment(&format!("{}{place}{}", self.folder, self.comment)));
        // The alternatives are for the suite, so they stand above it.
        let doubted = self.checks.iter().position(|check| check.kind == CheckKind::Suite);
        for (index, check) in self.checks.iter().enumerate() {
            text += if index == 0 { "" } else { "\n" };
            if index == doubted.unwrap_or(0) {
                text += &self.doubts_as_comments();
            }
            _ = writeln!(text, "[{}]", check.table());
            let is_warm = !check.is_for_lock && !self.warm.is_empty();
            let keys = [
                ("setup", self.setup_of(check).as_deref().map(command)),
                ("run", Some(self.run(check).into())),
                ("junit", check.junit.as_deref().map(|junit| path(junit).into())),
                (
                    "warm",
                    is_warm.then(|| {
                        self.warm.iter().map(|warm| path(warm)).collect::<Vec<_>>().into()
                    }),
                ),
                ("paths", (!self.paths.is_empty()).then(|| self.paths.clone().into())),
                ("toolchain", (!self.toolchain.is_empty()).then(|| command(&self.toolchain))),
                ("history", self.history.then_some(true.into())),
            ];
            let lines = keys.map(|(key, value)| Some(format!("{key} = {}\n", value?)));
            text.extend(lines.into_iter().flatten());
        }
        text
    }

    /// The table that resolves conflicts in its lock file. It is named after the guard of that file.
    pub fn resolve_table(&self) -> Option<String> {
        let LockFile { name, update } = self.lock.as_ref()?;
        let guard = self.checks.iter().find(|check| check.is_for_lock)?;
        let command = |command: &str| Value::from(in_folder(&self.folder, command));
        let paths = Value::from(vec![join(&globset::escape(&self.folder), name)]);
        // The writing goes in `setup`, which has the network even in the sandbox.
        let (check, write) = update.split_once(" || ").unwrap_or((update, update));
        Some(format!(
            "[resolve.{}]\npaths = {paths}\nsetup = {}\nrun = {}\n",
            guard.name,
            command(write),
            command(check)
        ))
    }
}

/// Makes one line of comment, whatever a name in `text` holds.
pub fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(char::is_control, " "))
}

/// Names the first few of `items`.
pub fn some_of(items: &[&str]) -> String {
    match items {
        [a, b, c, _, _, ..] => format!("{a}, {b}, {c} and {} more", items.len() - 3),
        _ => items.join(", "),
    }
}
