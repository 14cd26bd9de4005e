//! The tracked files of a checkout.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result};

pub struct Project<'a> {
    root: &'a Path,
    files: Vec<String>,
}

impl<'a> Project<'a> {
    pub fn new(root: &'a Path, tracked: Vec<PathBuf>) -> Self {
        Self { root, files: tracked.iter().map(|path| path.to_string_lossy().into()).collect() }
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    pub fn has(&self, path: &str) -> bool {
        self.files().any(|file| file == path)
    }

    pub fn has_ending(&self, end: &str) -> bool {
        self.files().any(|file| file.ends_with(end))
    }

    /// Empty if the file is not tracked.
    pub fn text(&self, path: &str) -> Result<String> {
        if !self.has(path) {
            return Ok(String::new());
        }
        let bytes = fs::read(self.root.join(path)).map_err(|cause| unreadable(path, cause))?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    /// As JSON's values, in which a missing key at any depth reads as null.
    pub fn toml(&self, path: &str) -> Result<serde_json::Value> {
        toml::from_str(&self.text(path)?).map_err(|cause| unreadable(path, cause.message()))
    }

    pub fn json(&self, path: &str) -> Result<serde_json::Value> {
        serde_json::from_str(&self.text(path)?).map_err(|cause| unreadable(path, cause))
    }
}

fn unreadable(path: &str, cause: impl Display) -> Error {
    Error::new(
        ErrorKind::Config,
        format!("cannot read {path}: {cause}"),
        "mend or restore it, and run `landgate init` again",
    )
}
