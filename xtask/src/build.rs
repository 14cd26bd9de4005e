//! Builds the real binaries for a task to run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// With the whole workspace's features, so that `cargo test --workspace` shares the build.
pub const DEBUG: &[&str] = &["--workspace", "--bins"];
pub const RELEASE: &[&str] = &["--release", "--package=landgate", "--bin=landgate"];

/// Gives their folder.
pub fn binaries(selection: &[&str]) -> Result<PathBuf> {
    let built = Command::new(env!("CARGO"))
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(selection)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(built.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    messages
        .flatten()
        .find_map(|message| Some(Path::new(message["executable"].as_str()?).parent()?.to_owned()))
        .context("cargo built no binary")
}
