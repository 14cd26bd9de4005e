use super::draft::Draft;
use super::project::Project;
use crate::Result;

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    let is_workspace = project.has("go.work");
    if !is_workspace && !project.has("go.mod") {
        return Ok(None);
    }
    let mut draft = Draft {
        project: "Go",
        comment: "Go keeps its caches outside the tree, so nothing needs to be warm.",
        tools: vec![("go", "install Go")],
        setup: (!project.has("vendor/modules.txt")).then(|| "go mod download".into()),
        toolchain: "go version".into(),
        gap: if is_workspace { None } else { inner_modules(project) },
        ..Draft::default()
    };
    // `./...` stops at the edge of a module, in a workspace too.
    let packages = if is_workspace { "$(go list -m -f '{{.Path}}/...')" } else { "./..." };
    draft.guard("go-vet", format!("go vet {packages}"));
    if project.has_ending("_test.go") {
        draft.suite("go-test", format!("go test -count=1 {packages}"), None);
    }
    Ok(Some(draft))
}

fn inner_modules(project: &Project<'_>) -> Option<String> {
    let folders: Vec<&str> = (project.files().filter_map(|file| file.strip_suffix("/go.mod")))
        .filter(|folder| !folder.split('/').any(|name| ["testdata", "vendor"].contains(&name)))
        .collect();
    (!folders.is_empty()).then(|| {
        format!(
            "these Go modules are not tested: {}; for each, add [suite.NAME] with \
             run = \"cd <folder> && go test -count=1 ./...\"",
            folders.join(", ")
        )
    })
}
