//! Where the Python that checks see keeps its packages, and which of them are editable.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use url::Url;

use crate::check::Environment;
use crate::files;
use crate::process::capture;

/// Going by the folders around each program.
pub fn usual_sites(environment: &Environment, checkout: &Path) -> Vec<PathBuf> {
    let mut prefixes = Vec::new();
    for program in ["python3", "python", "pytest"].iter().filter_map(|name| environment.find(name))
    {
        let Some(prefix) = prefix_of(&program) else { continue };
        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).ok();
        if settings.is_none_or(|text| text.contains("include-system-site-packages = true")) {
            prefixes.extend(program.canonicalize().ok().as_deref().and_then(prefix_of));
            prefixes.extend(environment.home().map(|home| home.join(".local")));
            prefixes.push(prefix.join("local"));
        }
        if program.parent().is_some_and(|folder| folder.ends_with("shims")) {
            prefixes.extend(chosen_by_pyenv(&prefix, checkout));
        }
        prefixes.push(prefix);
    }
    prefixes.sort();
    prefixes.dedup();
    (prefixes.iter().flat_map(|prefix| files::children(&prefix.join("lib"))))
        .filter(|folder| {
            folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
        })
        .flat_map(|folder| ["site-packages", "dist-packages"].map(|name| folder.join(name)))
        .filter_map(|site| site.canonicalize().ok())
        .collect()
}

fn prefix_of(program: &Path) -> Option<PathBuf> {
    Some(program.parent()?.parent()?.to_owned())
}

fn chosen_by_pyenv(root: &Path, checkout: &Path) -> Option<PathBuf> {
    let choices = [checkout.join(".python-version"), root.join("version")];
    let choice = choices.iter().find_map(|file| fs::read_to_string(file).ok())?;
    Some(root.join("versions").join(choice.split_whitespace().next()?))
}

/// In Python's own words. It is asked in the checkout, which may choose a version.
pub fn asked_sites(environment: &Environment, checkout: &Path) -> Vec<PathBuf> {
    let Some(python) = environment.find("python3") else { return Vec::new() };
    let mut command = Command::new(python);
    environment.apply_to(command.current_dir(checkout), checkout, &std::env::temp_dir());
    command.args(["-B", "-c", "import sys; print(*sys.path, sep='\\n')"]);
    let said = capture(&mut command, Vec::new()).map(|output| output.stdout).unwrap_or_default();
    let said = String::from_utf8_lossy(&said);
    let sites = said.lines().filter(|folder| folder.ends_with("-packages"));
    sites.filter_map(|site| fs::canonicalize(site).ok()).collect()
}

/// Each folder that `site` imports from in place, after the file that says so.
pub fn editable_sources(site: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    files::children(site).into_iter().flat_map(move |entry| {
        let sources: Vec<PathBuf> = match entry.extension().and_then(OsStr::to_str) {
            Some("pth" | "egg-link") => (fs::read_to_string(&entry).unwrap_or_default().lines())
                .map(str::trim)
                .filter(|line| line.starts_with('/') || line.starts_with(".."))
                .map(|line| site.join(line))
                .collect(),
            Some("dist-info") => editable_origin(&entry).into_iter().collect(),
            _ => Vec::new(),
        };
        sources.into_iter().map(move |source| (entry.clone(), source))
    })
}

fn editable_origin(dist_info: &Path) -> Option<PathBuf> {
    let origin: Value =
        serde_json::from_slice(&fs::read(dist_info.join("direct_url.json")).ok()?).ok()?;
    let url = origin["url"].as_str().filter(|_| origin["dir_info"]["editable"] == true)?;
    Url::parse(url).ok()?.to_file_path().ok()
}
