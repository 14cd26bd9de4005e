//! Drafts the checks for a Cargo package or workspace.

use super::draft::{Draft, some_of};
use super::project::{Project, is_within, join, split, strings};
use crate::Result;

const NEXTEST_CONFIG: &str = ".config/nextest.toml";
/// Only what Cargo names with a hash is kept. Binaries, examples and all that tests write are not.
const WARM: &[&str] = &["target/CACHEDIR.TAG", "target/debug/{.fingerprint,build,deps/*-*}"];
/// Cleans each package that is in the tree. Cargo never empties `OUT_DIR`, and does not know all
/// that a build script or a macro reads.
const CLEAN: &str = "own=$(cargo tree --workspace --all-features --prefix none \
                     | awk '/ \\(\\// { print \"-p\", $1 }' | sort -u) && cargo clean $own";

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    let (members, apart) = packages(project)?;
    let is_locked = project.has("Cargo.lock");
    let fetch = if is_locked { "cargo fetch --locked" } else { "cargo fetch" };
    let mut draft = Draft {
        comment: "Cargo. Dependencies stay warm, and the tree's own packages are built afresh.",
        tools: vec![("cargo".into(), "install Rust with rustup")],
        setup: Some(format!("{fetch} && {CLEAN}")),
        warm: WARM,
        toolchain: "rustc -V".into(),
        inherits: &[".cargo", "Cargo.*", "rust-toolchain*"],
        members: members.iter().map(|&folder| folder.to_owned()).collect(),
        ..Draft::default()
    };
    if is_locked {
        draft.lock_guard("cargo-lock", "Cargo.lock", "cargo fetch --locked || cargo fetch");
    }
    // `--all-targets` would include benchmarks, which often need a nightly compiler.
    draft.guard("cargo-check", "cargo check --workspace --tests");
    let (plain, gated) = test_files(project, &apart);
    if plain.is_empty() && gated.is_empty() {
        draft.future_suite = Some(("cargo-test", "cargo test --workspace --no-fail-fast".into()));
        return Ok(Some(draft));
    }
    let features = if plain.is_empty() { " --all-features" } else { "" };
    if !plain.is_empty() && !gated.is_empty() {
        let text = format!("tests may need a feature that is off, in {}", some_of(&gated));
        draft.doubt(text, &["cargo test --workspace --no-fail-fast --all-features"]);
    }
    if !project.has(NEXTEST_CONFIG) {
        draft.suite("cargo-test", format!("cargo test --workspace --no-fail-fast{features}"), None);
        return Ok(Some(draft));
    }

    let settings = project.toml(NEXTEST_CONFIG)?;
    let profiles = &settings["profile"];
    let profile = if profiles["ci"].is_object() { "ci" } else { "default" };
    let store = settings["store"]["dir"].as_str().unwrap_or("target/nextest");
    let file =
        [profile, "default"].iter().find_map(|name| profiles[name]["junit"]["path"].as_str());
    // A JUnit file outside the tree cannot be read.
    let is_in_tree = |path: &str| !path.starts_with('/') && !path.contains("..");
    let file = file.filter(|file| is_in_tree(store) && is_in_tree(file));
    let junit = file.map(|file| format!("{store}/{profile}/{file}"));
    let run = format!("cargo nextest run --workspace --no-fail-fast --profile {profile}{features}");
    draft.tools.push(("cargo-nextest".into(), "run `cargo install --locked cargo-nextest`"));
    // Without this, cargo's "no such command" would read as a failing tree.
    draft.toolchain.push_str(" && cargo nextest --version");
    draft.suite("cargo-test", run, junit.as_deref());
    if project.has_suffix("src/lib.rs") {
        draft.suite("cargo-doctest", "cargo test --workspace --doc", None);
    }
    Ok(Some(draft))
}

/// Divides the packages in subfolders into those that `--workspace` takes in, and the others.
fn packages<'p>(project: &'p Project<'_>) -> Result<(Vec<&'p str>, Vec<&'p str>)> {
    let workspace = &project.toml("Cargo.toml")?["workspace"];
    let inner = project.folders_with("Cargo.toml");
    let is_workspace = |folder: &&str| {
        project.toml(&join(folder, "Cargo.toml")).is_ok_and(|it| it["workspace"].is_object())
    };
    let excluded = strings(&workspace["exclude"]).map(|folder| folder.trim_start_matches("./"));
    let apart: Vec<&str> = excluded.chain(inner.iter().copied().filter(is_workspace)).collect();
    Ok(inner.into_iter().partition(|folder| {
        workspace.is_object() && !apart.iter().any(|apart| is_within(folder, apart))
    }))
}

/// Lists the files whose tests always run, and the files with tests that need a feature.
fn test_files<'p>(project: &'p Project<'_>, apart: &'p [&str]) -> (Vec<&'p str>, Vec<&'p str>) {
    let mut required = Vec::new();
    for file in project.files_outside(apart).filter(|file| split(file).1 == "Cargo.toml") {
        let manifest = project.toml(file).unwrap_or_default();
        let tests = manifest["test"].as_array().into_iter().flatten();
        for test in tests.filter(|test| test["required-features"].is_array()) {
            let usual = format!("tests/{}.rs", test["name"].as_str().unwrap_or_default());
            required.push(join(split(file).0, test["path"].as_str().unwrap_or(&usual)));
        }
    }
    let mut plain = Vec::new();
    let mut gated = Vec::new();
    for file in project.files_outside(apart).filter(|file| file.ends_with(".rs")) {
        let text: String = project.source(file).split_whitespace().collect();
        let has = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        let is_test = split(split(file).0).1 == "tests"
            || has(&["#[test", "::test]", "::test(", "#[rstest", "cfg(test)", "///```", "//!```"]);
        let is_gated = required.iter().any(|path| path == file)
            || has(&["cfg(all(test,feature", "#[test]#[cfg(feature", "#![cfg(feature"]);
        match (is_test, is_gated) {
            (true, true) => gated.push(file),
            (true, false) => plain.push(file),
            (false, _) => {}
        }
    }
    (plain, gated)
}
