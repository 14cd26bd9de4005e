use super::draft::Draft;
use super::project::Project;
use crate::Result;

const NEXTEST: &str = ".config/nextest.toml";

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    if !project.has("Cargo.toml") {
        return Ok(None);
    }
    let mut draft = Draft {
        project: "Cargo",
        comment: "Cargo, with the default features. `find` keeps a removed binary from staying warm.",
        tools: vec![("cargo", "install Rust with rustup")],
        setup: Some(
            "find target/debug -maxdepth 1 -type f -delete 2>/dev/null; cargo fetch".into(),
        ),
        warm: Some("target"),
        toolchain: "rustc -V".into(),
        ..Draft::default()
    };
    // Not `--all-targets`: benchmarks often need a nightly compiler.
    draft.guard("cargo-check", "cargo check --workspace --tests");
    if !project.has(NEXTEST) {
        draft.suite("cargo-test", "cargo test --workspace --no-fail-fast", None);
        return Ok(Some(draft));
    }

    let settings = project.toml(NEXTEST)?;
    let profiles = &settings["profile"];
    let profile = if profiles["ci"].is_object() { "ci" } else { "default" };
    let store = settings["store"]["dir"].as_str().unwrap_or("target/nextest");
    let file =
        [profile, "default"].iter().find_map(|name| profiles[name]["junit"]["path"].as_str());
    // One that is written outside the tree cannot be read.
    let junit = file
        .filter(|file| {
            [store, file].iter().all(|path| !path.starts_with('/') && !path.contains(".."))
        })
        .map(|file| format!("{store}/{profile}/{file}"));
    let run = format!("cargo nextest run --workspace --no-fail-fast --profile {profile}");
    draft.tools.push(("cargo-nextest", "run `cargo install --locked cargo-nextest`"));
    // Without this, cargo's "no such command" would read as a failing tree.
    draft.toolchain.push_str(" && cargo nextest --version");
    draft.suite("cargo-test", run, junit.as_deref());
    if project.has_ending("src/lib.rs") {
        draft.suite("cargo-doctest", "cargo test --workspace --doc", None);
    }
    Ok(Some(draft))
}
