//! Drafts the checks for a Go module or workspace.

use std::collections::BTreeSet;

use super::draft::Draft;
use super::project::{Project, is_among, is_within, split};
use super::shell::quote;
use crate::Result;

/// Go sets these build tags itself.
const BUILT_IN_TAGS: &str = "386 aix amd64 android arm arm64 cgo darwin dragonfly freebsd gc \
    gccgo ignore illumos ios js linux netbsd openbsd plan9 race solaris unix wasip1 wasm windows zos";

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    let is_workspace = project.has("go.work");
    let work = project.text("go.work")?;
    let used: Vec<&str> = (work.lines().filter_map(|line| line.split("//").next()))
        .filter(|line| !line.contains("=>"))
        .flat_map(|line| line.split([' ', '\t', '"', '(', ')']))
        .map(|word| word.trim_start_matches("./").trim_end_matches('/'))
        .collect();
    let (members, apart): (Vec<&str>, Vec<&str>) =
        project.folders_with("go.mod").into_iter().partition(|folder| used.contains(folder));
    // Go refuses a module that a workspace around it does not list.
    let go = if !is_workspace && project.is_below("go.work") { "GOWORK=off go" } else { "go" };
    // A download mends a stale `go.mod`, which a build would refuse.
    let download = format!("{go} mod download && git checkout -q -- .");
    let mut draft = Draft {
        comment: "Go keeps its caches outside the tree, so nothing needs to be warm.",
        tools: vec![("go".into(), "install Go")],
        setup: (!project.has("vendor/modules.txt")).then_some(download),
        toolchain: "go version".into(),
        inherits: &["go.work*"],
        members: members.iter().map(|&folder| folder.to_owned()).collect(),
        ..Draft::default()
    };
    // `./...` stops at the edge of a module, in a workspace too.
    let packages = if is_workspace { "$(go list -m -f '{{.Path}}/...')" } else { "./..." };
    draft.guard("go-vet", format!("{go} vet {packages}"));

    let is_own = |file: &&str| {
        members.iter().any(|it| is_within(file, it)) || !apart.iter().any(|it| is_within(file, it))
    };
    let tests: Vec<Vec<String>> = (project.files_outside(&[]).filter(is_own))
        .filter(|file| split(file).1.ends_with("_test.go"))
        .map(|file| own_tags(&project.source(file)))
        .collect();
    let tags = Vec::from_iter(tests.iter().flatten().map(String::as_str).collect::<BTreeSet<_>>());
    let tagged = format!("{go} test -count=1 -tags {} {packages}", quote(&tags.join(",")));
    if tests.iter().any(Vec::is_empty) {
        draft.suite("go-test", format!("{go} test -count=1 {packages}"), None);
        if !tags.is_empty() {
            draft.doubt("tests behind a build tag are not run", &[&tagged]);
        }
    } else if !tests.is_empty() {
        draft.suite("go-test", tagged, None);
    } else {
        draft.future_suite = Some(("go-test", format!("{go} test -count=1 {packages}")));
    }
    Ok(Some(draft))
}

/// Lists the project's own build tags that a file asks for.
fn own_tags(source: &str) -> Vec<String> {
    let constraint =
        |line| str::strip_prefix(line, "//go:build").or(line.strip_prefix("// +build"));
    (source.lines().find_map(constraint).unwrap_or_default())
        .split([' ', ',', '&', '|', '(', ')'])
        .filter(|tag| !tag.is_empty() && !tag.starts_with('!') && !tag.starts_with("go1."))
        .filter(|tag| !is_among(tag, BUILT_IN_TAGS))
        .map(str::to_owned)
        .collect()
}
