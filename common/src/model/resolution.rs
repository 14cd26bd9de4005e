//! What comes of resolving a conflict by a `[resolve]` table, and which files such a table usually covers.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::TreeId;
use super::tree::file_name;

/// Each lock file that is known, with a command that mends it and changes the least.
const LOCK_FILES: [(&str, &str); 7] = [
    ("Cargo.lock", "cargo fetch"),
    ("uv.lock", "uv lock"),
    ("poetry.lock", "poetry lock"),
    ("package-lock.json", "npm install --package-lock-only --ignore-scripts"),
    ("pnpm-lock.yaml", "pnpm install --lockfile-only --ignore-scripts --no-frozen-lockfile"),
    ("yarn.lock", "yarn install --ignore-scripts"),
    ("bun.lock", "bun install --ignore-scripts"),
];
const CHANGELOG_NAMES: [&str; 6] =
    ["changelog", "changes", "history", "news", "release-notes", "release_notes"];
const CHANGELOG_ENDINGS: [&str; 5] = ["", "adoc", "md", "rst", "txt"];

/// How the conflicts of one landing were resolved. Most landings have none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolved {
    pub paths: Vec<String>,
    /// A command has yet to run, and the change's own copies stand in for what it will write. So the tree is not
    /// the one that lands. This is a digest of the tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assumed: Option<String>,
    /// What the commands wrote.
    #[serde(skip)]
    pub written: Vec<Arc<Resolution>>,
}

/// What the command of a `[resolve]` table wrote for one merge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resolution {
    /// A digest of the table, and of the tree that the command ran on.
    pub key: String,
    /// Maps each path that it wrote to the content in base64, or to `null` if it removed the file.
    pub files: BTreeMap<String, Option<String>>,
}

/// A run of a table's command that a merge waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingResolution {
    pub table: String,
    pub key: String,
    /// The merged tree, with the base's copy of each file in conflict.
    pub tree: TreeId,
}

impl Resolved {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }
}

pub fn is_changelog(path: &str) -> bool {
    let name = file_name(path.into()).to_str_lossy().to_lowercase();
    let (stem, ending) = name.split_once('.').unwrap_or((&name, ""));
    CHANGELOG_NAMES.contains(&stem) && CHANGELOG_ENDINGS.contains(&ending)
}

/// Words the table that would cover `path`, if it is a changelog or a lock file that is known.
pub fn usual_table(path: &str) -> Option<String> {
    let paths = format!("paths = [{}]", serde_json::Value::from(globset::escape(path)));
    let words = path.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let table = format!("[resolve.{}]", Vec::from_iter(words).join("-").to_lowercase());
    if is_changelog(path) {
        return Some(format!("{table} with {paths} and keep = \"both\""));
    }
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (_, command) = LOCK_FILES.iter().find(|(lock, _)| *lock == name)?;
    // A folder's name comes from the change, and must not become a command that somebody copies.
    let is_plain = folder.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it));
    let cd = if folder.is_empty() { String::new() } else { format!("cd ./{folder} && ") };
    is_plain.then(|| format!("{table} with {paths} and run = \"{cd}{command}\""))
}
