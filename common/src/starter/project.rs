//! The tracked files of one folder, as each build tool's rules read them.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use crate::{Error, Result};

/// Folders with these names hold other people's code, or the input of tests.
const FOREIGN: &str = "3rdparty __fixtures__ deps extern external fixture fixtures node_modules \
                       subprojects testdata third-party third_party thirdparty vendor vendored";
pub const TEST_FOLDERS: &str = "__tests__ spec specs t test testing tests testsuite unittests";

/// The tracked files below one folder of a checkout. Paths are relative to that folder.
pub struct Project<'a> {
    root: &'a Path,
    /// This is empty for the repository's root.
    pub folder: String,
    files: BTreeSet<String>,
}

impl<'a> Project<'a> {
    pub fn new(root: &'a Path, tracked: &[PathBuf]) -> Self {
        let files = tracked.iter().map(|path| path.to_string_lossy().into()).collect();
        Self { root, folder: String::new(), files }
    }

    pub fn at(&self, folder: &str) -> Self {
        let files = self.below(folder).map(str::to_owned).collect();
        Self { root: self.root, folder: join(&self.folder, folder), files }
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    /// Lists the files in `folder`, relative to it.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.files.range(start.clone()..).map_while(move |file| file.strip_prefix(&start))
    }

    /// Lists the files that are neither foreign nor in one of `folders`.
    pub fn files_outside<'s>(&'s self, folders: &'s [&str]) -> impl Iterator<Item = &'s str> {
        self.files().filter(|file| {
            !is_foreign(file) && !folders.iter().any(|folder| is_within(file, folder))
        })
    }

    /// Lists the subfolders, at any depth, that have a file with this name and are not foreign.
    pub fn folders_with(&self, name: &str) -> Vec<&str> {
        let found = self.files_outside(&[]).filter_map(|file| file.rsplit_once('/'));
        found.filter(|(_, file)| *file == name).map(|(folder, _)| folder).collect()
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains(path)
    }

    pub fn has_suffix(&self, end: &str) -> bool {
        self.files().any(|file| file.ends_with(end))
    }

    /// Whether a folder above this one, in the checkout, has a file with this name.
    pub fn is_below(&self, name: &str) -> bool {
        let mut above = Path::new(&self.folder).ancestors().skip(1);
        above.any(|folder| self.root.join(folder).join(name).exists())
    }

    pub fn on_disk(&self, path: &str) -> PathBuf {
        self.root.join(&self.folder).join(path)
    }

    /// Reads a file, with LF for its line endings. An untracked file reads as empty.
    pub fn text(&self, path: &str) -> Result<String> {
        if !self.has(path) {
            return Ok(String::new());
        }
        let bytes = fs::read(self.on_disk(path)).map_err(|cause| self.unreadable(path, cause))?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    /// Reads a source file for hints. One that cannot be read, such as a broken link, gives none.
    pub fn source(&self, path: &str) -> String {
        self.text(path).unwrap_or_default()
    }

    /// Reads TOML into a JSON value, in which a missing key at any depth reads as null.
    pub fn toml(&self, path: &str) -> Result<serde_json::Value> {
        toml::from_str(&self.text(path)?).map_err(|cause| self.unreadable(path, cause.message()))
    }

    pub fn json(&self, path: &str) -> Result<serde_json::Value> {
        serde_json::from_str(&self.text(path)?).map_err(|cause| self.unreadable(path, cause))
    }

    fn unreadable(&self, path: &str, cause: impl Display) -> Error {
        let remedy = "mend or restore it, and run `landgate init` again";
        Error::config(format!("cannot read {}: {cause}", join(&self.folder, path)), remedy)
    }
}

pub fn join(folder: &str, path: &str) -> String {
    let slash = if folder.is_empty() || path.is_empty() { "" } else { "/" };
    format!("{folder}{slash}{path}")
}

/// Splits a path into its folder and its name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Whether `path` is `folder` or is inside it.
pub fn is_within(path: &str, folder: &str) -> bool {
    Path::new(path).starts_with(folder)
}

/// Whether `word` is in `list`, whose words are separated by spaces.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

pub fn is_foreign(path: &str) -> bool {
    path.split('/').any(is_foreign_name)
}

pub fn is_foreign_name(name: &str) -> bool {
    is_among(name, FOREIGN) || name.starts_with("googletest")
}

/// Whether a file has one of `extensions`, and its name or folder says that it is a test.
pub fn is_test(file: &str, extensions: &str) -> bool {
    let Some((stem, extension)) = file.rsplit_once('.') else { return false };
    is_among(extension, extensions)
        && (stem.split(['/', '.', '_', '-']).any(|word| is_among(word, "spec test tests"))
            || split(stem).0.split('/').any(|name| is_among(name, TEST_FOLDERS))
            || stem.ends_with("Test")
            || stem.ends_with("Tests"))
}

/// Whether a workspace's pattern for its members, such as `packages/*`, matches `folder`.
pub fn matches(pattern: &str, folder: &str) -> bool {
    let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(folder))
}

/// Lists the strings of an array. Any other value has none.
pub fn strings(value: &serde_json::Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().filter_map(serde_json::Value::as_str)
}
