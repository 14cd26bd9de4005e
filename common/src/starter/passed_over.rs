//! Finds the folders that have a project file and get no checks, and says why.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::project::{Project, is_foreign_name, is_within, join, split};
use super::search::{tool_of, why_aside};

/// Folders that have a project file, and for one reason get no checks of their own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PassedOver {
    pub folders: Vec<String>,
    pub reason: String,
}

impl PassedOver {
    pub fn sentence(&self) -> String {
        format!("{}: {}", self.folders.join(", "), self.reason)
    }
}

pub fn find(repository: &Project<'_>, drafts: &[Draft]) -> Vec<PassedOver> {
    let mut by_reason: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for file in repository.files() {
        let (folder, name) = split(file);
        let Some(tool) = tool_of(name) else { continue };
        let (folder, reason) = if let Some(foreign) = foreign_folder(folder) {
            (foreign, "taken for other people's code, or the input of tests".to_owned())
        } else if drafts.iter().any(|draft| covers(draft, tool, folder)) {
            continue;
        } else if let Some(reason) = why_aside(folder) {
            (folder, reason.to_owned())
        } else if drafts.iter().any(|draft| is_step_of(draft, tool, folder)) {
            (folder, format!("{name} is taken for a part of another build"))
        } else {
            (folder, format!("no tests or checks were found for {name}"))
        };
        let folder = if folder.is_empty() { "./".to_owned() } else { format!("{folder}/") };
        let folders = by_reason.entry(reason).or_default();
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    by_reason.into_iter().map(|(reason, folders)| PassedOver { folders, reason }).collect()
}

/// Returns the outermost foreign folder around `folder`, which stands for all the projects in it.
fn foreign_folder(folder: &str) -> Option<&str> {
    let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
    ends.map(|end| &folder[..end]).find(|outer| is_foreign_name(split(outer).1))
}

/// Whether the checks of `draft` take in the project that `tool` has in `folder`.
fn covers(draft: &Draft, tool: &str, folder: &str) -> bool {
    draft.project == tool
        && (draft.folder == folder
            || draft.members.iter().any(|member| join(&draft.folder, member) == folder))
}

/// These tools often wrap another build, or are called by one.
fn is_step_of(draft: &Draft, tool: &str, folder: &str) -> bool {
    ["Make", "CMake", "Meson"].contains(&tool)
        && (is_within(folder, &draft.folder) || is_within(&draft.folder, folder))
}
