//! Reads and writes small JSON files that carry their format's version and a checksum.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::InState;
use crate::model::key;
use crate::{Result, files};

/// A type that is stored as one such file.
pub trait Versioned: Serialize + DeserializeOwned {
    const VERSION: u32;
}

/// The outer object of the file.
#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    version: u32,
    checksum: String,
    #[serde(borrow)]
    content: &'a RawValue,
}

/// Returns `None` if the file is missing, damaged or renamed, or is of another version.
pub fn read<R: Versioned>(path: &Path) -> Option<R> {
    let bytes = fs::read(path).ok()?;
    let Envelope { version, checksum: stated, content } = serde_json::from_slice(&bytes).ok()?;
    let is_valid = version == R::VERSION && stated == checksum(path, content);
    is_valid.then(|| serde_json::from_str(content.get()).ok())?
}

pub fn write<R: Versioned>(path: &Path, record: &R) -> Result<()> {
    let write = || {
        let content = &serde_json::value::to_raw_value(record)?;
        let envelope = Envelope { version: R::VERSION, checksum: checksum(path, content), content };
        files::write_atomically(path, &serde_json::to_vec(&envelope)?)
    };
    write().in_state(path)
}

fn checksum(path: &Path, content: &RawValue) -> String {
    key().with(path.file_name().unwrap_or_default().as_encoded_bytes()).with(content.get()).finish()
}
