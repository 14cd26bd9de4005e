//! The one place that builds git commands.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Output};

use bstr::{BString, ByteSlice};
use humantime::format_duration;

use super::settings::Settings;
use crate::model::redact;
use crate::process::{Marker, signals, silence};
use crate::{Error, Result, process};

const OLDEST_GIT: (u32, u32) = (2, 39);

/// These are the prefixes of the `GIT_*` variables that say how to reach a remote. All others are
/// dropped, unless a constructor lets them back in.
const TRANSPORT_VARIABLES: &[&str] = &[
    "GIT_ALLOW_PROTOCOL",
    "GIT_ASKPASS",
    "GIT_EXEC_PATH",
    "GIT_HTTP_",
    "GIT_PROTOCOL_FROM_USER",
    "GIT_PROXY_",
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_TERMINAL_PROMPT",
];
const CONFIG_FILE_VARIABLES: &[&str] =
    &["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];
const CREDENTIAL_VARIABLES: &[&str] =
    &["GIT_ASKPASS", "SSH_ASKPASS", "GIT_SSL_CERT", "GIT_SSL_KEY", "NETRC", "XDG_CONFIG_HOME"];
const LOCATING_VARIABLES: &[&str] = &["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR"];

/// Returns what `git version` prints, or fails if that version is too old.
pub fn require_supported_git() -> Result<String> {
    // The current folder may have been removed, which a script that stands in for git can stumble over.
    let finished = Git::new().in_folder(Path::new("/")).args(["version"]).run()?;
    let text = finished.or(|stderr| unsupported_git(format!("cannot run git: {stderr}")))?;
    let text = text.trim().as_bstr().to_string();
    let mut numbers = text.split([' ', '.', '\n']).filter_map(|part| part.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|version| version >= OLDEST_GIT) {
        return Ok(text);
    }
    Err(unsupported_git(format!("git is too old: {text}")))
}

fn variables_starting_with(prefixes: &[&str]) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
        .filter(|(name, _)| prefixes.iter().any(|it| name.as_bytes().starts_with_str(it)))
}

/// Explains why a git that was to run in `folder` gave no exit code.
fn not_finished(cause: &io::Error, folder: Option<&Path>) -> Error {
    match folder {
        _ if cause.kind() == io::ErrorKind::TimedOut => Error::remote(
            format!("git did nothing for {}, and was stopped", format_duration(silence::limit())),
            format!(
                "check the network, and that nothing waits for a password; {} sets that time",
                silence::VARIABLE
            ),
        ),
        // The error is the same as for a missing program.
        Some(folder) if !folder.exists() => removed(folder),
        _ => unsupported_git(format!("cannot run git: {cause}")),
    }
}

fn removed(folder: &Path) -> Error {
    let message = format!("{} has been removed while landgate was using it", folder.display());
    Error::state(message, "run the command again")
}

fn unsupported_git(message: String) -> Error {
    let (major, minor) = OLDEST_GIT;
    Error::git(message, format!("put git {major}.{minor} or newer first on PATH"))
}

/// A builder for one git command. Each constructor decides which config and variables git sees.
#[must_use]
pub(super) struct Git {
    command: Command,
    settings: Settings,
    input: Vec<u8>,
    needs_objects: bool,
}

impl Git {
    fn new() -> Self {
        let mut command = Command::new("git");
        for (name, _) in variables_starting_with(&["GIT_"]) {
            command.env_remove(name);
        }
        // We read git's messages, so they must not be translated.
        command.env("LC_ALL", "C").env("GIT_NO_REPLACE_OBJECTS", "1");
        Self { command, settings: Settings::default(), input: Vec::new(), needs_objects: false }
            .inherit(TRANSPORT_VARIABLES)
    }

    /// Fails if the repository that it is to run in is gone, even if its folder has been made again.
    pub fn require_repository(&self) -> Result<()> {
        let git_dir = self.command.get_envs().find(|(name, _)| *name == "GIT_DIR");
        match git_dir.and_then(|(_, value)| value).map(Path::new) {
            Some(folder) if !folder.join("HEAD").exists() => Err(removed(folder)),
            _ => Ok(()),
        }
    }

    /// Finds a repository as git would from `folder`, or else from here or a hook's `GIT_DIR`.
    pub fn discover(folder: Option<&Path>) -> Self {
        let git = Self::read_only()
            .inherit(&["GIT_CEILING_DIRECTORIES", "GIT_DISCOVERY_ACROSS_FILESYSTEM"]);
        match folder {
            Some(folder) => git.args([OsStr::new("-C"), folder.as_os_str()]),
            None => git.inherit(LOCATING_VARIABLES),
        }
    }

    /// Reads the user's repository, with the user's config. It does not depend on the current folder,
    /// which may be removed during a run.
    pub fn reading(git_dir: &Path) -> Self {
        Self::read_only().env("GIT_DIR", git_dir).in_folder(git_dir)
    }

    /// Writes to the user's repository, with their config, filters and hooks.
    pub fn writing(git_dir: &Path) -> Self {
        Self::new().inherit(&["GIT_CONFIG_"]).env("GIT_DIR", git_dir).in_folder(git_dir)
    }

    /// Runs the hook at `path` as a push to the repository would, with all its output as errors. It goes
    /// through an alias, since `git hook run` gives a hook no input before git 2.40.
    pub fn hook(git_dir: &Path, path: &Path) -> Self {
        let git = Self::writing(git_dir).env("LANDGATE_HOOK", path);
        git.set("alias.landgate-hook", r#"!GIT_DIR=. "$LANDGATE_HOOK" >&2"#).args(["landgate-hook"])
    }

    fn read_only() -> Self {
        Self::new()
            .inherit(&["GIT_CONFIG_"])
            // `status` would refresh the index.
            .env("GIT_OPTIONAL_LOCKS", "0")
            // A partial clone would fetch missing objects. Older gits know only the second.
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "none")
    }

    /// Works in a repository of ours as a fresh clone would, with none of the user's config.
    pub fn isolated(git_dir: &Path) -> Self {
        Self::own(git_dir)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1")
            // This file has a default path under HOME, which git reads without any config.
            .set("core.attributesFile", "/dev/null")
    }

    /// Works in a repository of ours with the user's global config, which credential helpers and a
    /// local remote's own git need to read.
    pub fn with_user_config(git_dir: &Path, repository_settings: &Settings) -> Self {
        let mut git = Self::own(git_dir).inherit(CONFIG_FILE_VARIABLES);
        git.settings = repository_settings.iter().chain(git.settings.iter()).collect();
        git
    }

    /// Connects to a URL that a change chose, with nothing that could prove who the user is.
    pub fn anonymous(git_dir: &Path) -> Self {
        let mut git = Self::isolated(git_dir);
        for name in CREDENTIAL_VARIABLES {
            git.command.env_remove(name);
        }
        // curl reads `~/.netrc`, and ssh would offer the user's keys.
        git.env("HOME", git_dir)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_ALLOW_PROTOCOL", "http:https:git")
    }

    fn own(git_dir: &Path) -> Self {
        Self::new()
            .env("GIT_DIR", git_dir)
            .in_folder(git_dir)
            .set("core.hooksPath", "/dev/null")
            .set("core.logAllRefUpdates", "false")
            .set("core.fsmonitor", "false")
            .set("gc.auto", "0")
            .set("maintenance.auto", "false")
    }

    pub fn inherit(mut self, prefixes: &[&str]) -> Self {
        self.command.envs(variables_starting_with(prefixes));
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn in_work_tree(self, work_tree: &Path) -> Self {
        self.env("GIT_WORK_TREE", work_tree).in_folder(work_tree)
    }

    /// Sets a config key for this command only.
    pub fn set(mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.settings.push(key, value);
        self
    }

    pub fn set_all(self, settings: &Settings) -> Self {
        settings.iter().fold(self, |git, (key, value)| git.set(key, value))
    }

    /// Makes a missing object an error, whatever answer git gave without it.
    pub fn needing_every_object(self) -> Self {
        Self { needs_objects: true, ..self }
    }

    /// Without this, glibc returns each file's buffers to the kernel, and faults them in again.
    pub fn keeping_its_heap(self) -> Self {
        self.env("MALLOC_TOP_PAD_", "16777216")
    }

    pub fn marked(mut self, marker: &Marker) -> Self {
        marker.apply_to(&mut self.command);
        self
    }

    pub fn input_lines(self, lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        self.input(to_lines(lines).as_bytes())
    }

    pub fn input(mut self, bytes: &[u8]) -> Self {
        self.input.extend(bytes);
        self
    }

    /// Adds NUL-terminated fields to standard input.
    pub fn input_fields(self, fields: impl IntoIterator<Item = Vec<u8>>) -> Self {
        fields.into_iter().fold(self, |git, field| git.input(&field).input(b"\0"))
    }

    /// Fails only if git cannot be run, or hangs. The caller checks the exit code.
    pub fn run(mut self) -> Result<Finished> {
        // Settings may hold tokens, so they travel neither as arguments nor in a file.
        let inherited = self.command.get_envs().find(|(name, _)| *name == "GIT_CONFIG_COUNT");
        let mut count: usize =
            inherited.and_then(|(_, count)| count?.to_str()?.parse().ok()).unwrap_or(0);
        for (key, value) in self.settings.iter() {
            self.command.env(format!("GIT_CONFIG_KEY_{count}"), OsStr::from_bytes(key));
            self.command.env(format!("GIT_CONFIG_VALUE_{count}"), OsStr::from_bytes(value));
            count += 1;
        }
        self.command.env("GIT_CONFIG_COUNT", count.to_string());

        let output = process::capture(&mut self.command, self.input);
        signals::check()?;
        let Output { status, stdout, stderr } =
            output.map_err(|cause| not_finished(&cause, self.command.get_current_dir()))?;
        let message = match stderr.trim() {
            b"" => format!("git ended with {status}"),
            text => redact::urls(&text.to_str_lossy()),
        };
        let finished = Finished { code: status.code(), stdout: stdout.into(), stderr: message };
        if self.needs_objects {
            finished.require_every_object()?;
        }
        Ok(finished)
    }

    /// Returns the output of a command that fails only if the scratch repository is damaged.
    pub fn output(self) -> Result<BString> {
        self.run()?.or(Error::scratch)
    }
}

/// The exit code and output of a git command.
pub(super) struct Finished {
    pub code: Option<i32>,
    pub stdout: BString,
    /// Passwords in URLs are redacted, so this can be shown.
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    fn require_every_object(&self) -> Result<()> {
        // Older gits go on as if history ended at a lost commit, and call the sides unrelated.
        if self.stderr.contains("error: Could not read ") {
            return Err(Error::scratch(&self.stderr));
        }
        let patterns = ["from promisor remote", "fatal: transport '"];
        if !self.succeeded() && patterns.iter().any(|pattern| self.stderr.contains(pattern)) {
            return Err(cannot_fetch(&self.stderr));
        }
        Ok(())
    }

    pub fn or<E>(self, error: impl FnOnce(String) -> E) -> Result<BString, E> {
        if self.succeeded() { Ok(self.stdout) } else { Err(error(self.stderr)) }
    }
}

pub(super) fn cannot_fetch(stderr: &str) -> Error {
    Error::remote(
        format!("this partial clone lacks files that could not be fetched: {stderr}"),
        "run without --offline, where the remote can be reached",
    )
}

pub(super) fn to_lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

/// Parses an id, or a number, that git printed.
pub(super) fn parse<T: std::str::FromStr>(field: &[u8]) -> Result<T> {
    let parsed = field.trim().to_str().ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| Error::scratch(format_args!("unexpected output {:?}", field.as_bstr())))
}
