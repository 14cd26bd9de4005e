//! From a file, or standard input, to a saved report.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::OnceLock;

use landgate_common::{Error, ErrorKind, Result};
use serde::Deserialize;

use super::{Saved, unusable};
use crate::report::{Report, SCHEMA};

const MOST_BYTES: u64 = 256 << 20;
const SAVE_AGAIN: &str =
    "save the standard output of a gate: `landgate plan-suite 12 --json >FILE`";

/// An argument that names a report. `-` is standard input.
#[derive(Clone)]
pub struct ReportFile {
    pub path: PathBuf,
    /// A command starts over when the scratch repository is rebuilt, and a pipe is read only once.
    text: OnceLock<Result<String>>,
}

/// Read first, since another schema's keys may mean anything.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Header {
    schema: u64,
}

impl From<OsString> for ReportFile {
    fn from(path: OsString) -> Self {
        Self { path: path.into(), text: OnceLock::new() }
    }
}

impl ReportFile {
    pub fn read(&self) -> Result<Saved> {
        let saved = self.read_even_if_empty()?;
        if saved.changes.is_empty() {
            return Err(unusable(
                format!("{} holds no change that would land", self.name()),
                SAVE_AGAIN,
            ));
        }
        Ok(saved)
    }

    /// A queue may find nothing to land, and still have something to tell.
    pub fn read_even_if_empty(&self) -> Result<Saved> {
        let name = self.name();
        let text = self.text.get_or_init(|| self.load()).as_ref().map_err(Error::clone)?;
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Err(unusable(format!("{name} is empty"), SAVE_AGAIN));
        }
        let broken = |error: serde_json::Error| {
            let what =
                if error.is_data() { "is not a landgate report" } else { "is not whole JSON" };
            unusable(format!("{name} {what}: {:.300}", error.to_string()), SAVE_AGAIN)
        };
        let Header { schema } = serde_json::from_str(text).map_err(broken)?;
        if schema != u64::from(SCHEMA) {
            return Err(unusable(
                format!("{name} has schema {schema}, and this landgate reads schema {SCHEMA}"),
                if schema > SCHEMA.into() { "upgrade landgate" } else { SAVE_AGAIN },
            ));
        }
        let report: Report = serde_json::from_str(text).map_err(broken)?;
        Saved::new(report).map_err(|cause| unusable(format!("{name} {cause}"), SAVE_AGAIN))
    }

    fn is_standard_input(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    fn name(&self) -> String {
        if self.is_standard_input() {
            "the report on standard input".to_owned()
        } else {
            format!("the report {}", self.path.display())
        }
    }

    fn load(&self) -> Result<String> {
        let unreadable = |cause: io::Error| {
            unusable(format!("cannot read {}: {cause}", self.name()), "check its path")
        };
        let within_limit = |bytes: u64| match bytes {
            ..=MOST_BYTES => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Limit,
                format!("{} is larger than 256 MiB", self.name()),
                "measure fewer changes in a run, and leave out --patch",
            )),
        };
        let source: Box<dyn Read> = if self.is_standard_input() {
            Box::new(io::stdin())
        } else {
            let file = File::open(&self.path).map_err(unreadable)?;
            within_limit(file.metadata().map_err(unreadable)?.len())?;
            Box::new(file)
        };
        let mut bytes = Vec::new();
        source.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        within_limit(bytes.len() as u64)?;
        String::from_utf8(bytes)
            .map_err(|_| unusable(format!("{} is not UTF-8", self.name()), "save it as UTF-8"))
    }
}
