//! Queues to measure on: a remote with `refs/pull/N/head`, and a clone that lacks them.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use tempfile::TempDir;

use super::git;

const LINES: usize = 60;
pub const FILES_PER_FOLDER: usize = 30;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Shape {
    /// Each change edits a file of its own, and one in fifty that of its neighbour too
    Sparse,
    /// Each change edits a file of its own
    Apart,
    /// The same, and those files are spread evenly over the folders
    Scattered,
    /// One change in three also edits one of five busy files
    Busy,
    /// As busy, and the base has moved every file since half of the changes began
    Moved,
}

pub struct Queue {
    pub remote: PathBuf,
    pub clone: PathBuf,
    pub numbers: Vec<String>,
    folder: TempDir,
}

impl Queue {
    /// The pull requests of `remote` that its default branch does not contain.
    pub fn of(remote: &Path) -> Result<Self> {
        let remote =
            remote.canonicalize().with_context(|| format!("cannot find {}", remote.display()))?;
        Self::around(remote, tempfile::tempdir()?)
    }

    pub fn generate(changes: usize, files: usize, shape: Shape) -> Result<Self> {
        Self::import(&history(changes, files, shape)?)
    }

    /// Each change edits a file of its own, and the base has gained `behind` commits since.
    pub fn left_behind(changes: usize, behind: usize) -> Result<Self> {
        let mut stream = history(changes, changes + 1, Shape::Apart)?;
        for number in 0..behind {
            stream += &commit("refs/heads/main", 3 + changes + number);
            writeln!(stream, "M 644 inline NEWS\ndata <<END\n{number}\nEND")?;
        }
        Self::import(&stream)
    }

    fn import(stream: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let remote = folder.path().join("remote.git");
        git(folder.path(), &["init", "-q", "--bare", "-b", "main", "remote.git"], "")?;
        git(&remote, &["fast-import", "--quiet"], stream)?;
        git(&remote, &["pack-refs", "--all"], "")?;
        Self::around(remote, folder)
    }

    fn around(remote: PathBuf, folder: TempDir) -> Result<Self> {
        let list = [
            "for-each-ref",
            "--no-merged=HEAD",
            "--sort=version:refname",
            "--format=%(refname)",
            "refs/pull/*/head",
        ];
        let numbers = git(&remote, &list, "")?
            .lines()
            .filter_map(|name| name.split('/').nth(2))
            .map(str::to_owned)
            .collect();
        let mut queue = Self { remote, clone: PathBuf::new(), numbers, folder };
        queue.clone = queue.fresh_clone("clone")?;
        Ok(queue)
    }

    pub fn fresh_clone(&self, name: &str) -> Result<PathBuf> {
        git(
            self.folder.path(),
            &["clone", "-q", "--no-local", &self.remote.to_string_lossy(), name],
            "",
        )?;
        Ok(self.path(name))
    }

    /// Each keeps a commit of its own alive in the clone.
    pub fn leak_refs(&self, count: usize) -> Result<()> {
        let leak = |number: usize| {
            let commit = commit(&format!("refs/pr/{number}/head"), number + 1);
            format!("{commit}from refs/heads/main^0\n{}", file("leaked", number, None))
        };
        git(&self.clone, &["fast-import", "--quiet"], &(0..count).map(leak).collect::<String>())?;
        git(&self.clone, &["pack-refs", "--all"], "").map(drop)
    }

    /// Points the remote's ref `name` at a new commit on top of `main`, which writes one file.
    pub fn commit_on_main(&self, name: &str, path: &str, content: &str) -> Result<()> {
        let header =
            format!("commit {name}\ncommitter bench <bench@localhost> now\ndata 0\nfrom main^0");
        let stream = format!("{header}\nM 644 inline {path}\ndata {}\n{content}", content.len());
        git(&self.remote, &["fast-import", "--quiet", "--date-format=now"], &stream).map(drop)
    }

    /// A place that goes with the queue.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `command` and the numbers, as arguments.
    pub fn arguments<'a>(&'a self, command: &'a str) -> Vec<&'a str> {
        [command].into_iter().chain(self.numbers.iter().map(String::as_str)).collect()
    }
}

/// For `git fast-import`.
fn history(changes: usize, files: usize, shape: Shape) -> Result<String> {
    let mut random = fastrand::Rng::with_seed(1);

    let mut stream = commit("refs/heads/main", 1);
    for number in 0..files {
        stream += &file("old", number, None);
    }
    stream += &commit("refs/heads/main", 2);
    stream += if shape == Shape::Moved { "R old new\n" } else { "M 644 inline NEWS\ndata 0\n" };

    for change in 1..=changes {
        let parent = 1 + change % 2;
        let top = if shape == Shape::Moved && parent == 2 { "new" } else { "old" };
        writeln!(
            stream,
            "{}from :{parent}",
            commit(&format!("refs/pull/{change}/head"), 2 + change)
        )?;
        let second = match shape {
            Shape::Apart | Shape::Scattered => None,
            Shape::Sparse => (change % 50 == 0).then(|| change - 1),
            Shape::Busy | Shape::Moved => (change % 3 == 0).then(|| random.usize(..5)),
        };
        let own = if shape == Shape::Scattered { change * (files / changes) } else { change };
        for number in [own].into_iter().chain(second) {
            stream += &file(top, number % files, Some((random.usize(..LINES), change)));
        }
    }
    Ok(stream)
}

fn commit(name: &str, mark: usize) -> String {
    let time = 1_700_000_000 + mark;
    format!("commit {name}\nmark :{mark}\ncommitter bench <bench@localhost> {time} +0000\ndata 0\n")
}

/// `edit` is a line, and the change that rewrites it.
fn file(top: &str, number: usize, edit: Option<(usize, usize)>) -> String {
    let line = |line: usize| match edit {
        Some((edited, change)) if edited == line => format!("change {change} was here\n"),
        _ => format!("line {line} of file {number}\n"),
    };
    let content: String = (0..LINES).map(line).collect();
    format!(
        "M 644 inline {top}/d{}/f{number}\ndata {}\n{content}",
        number / FILES_PER_FOLDER,
        content.len()
    )
}
