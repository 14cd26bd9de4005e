use super::draft::Draft;
use super::project::Project;
use crate::Result;

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    if !project.has("go.mod") {
        return Ok(None);
    }
    let mut draft = Draft {
        project: "Go",
        comment: "Go keeps its caches outside the tree, so nothing needs to be warm.",
        tools: vec![("go", "install Go")],
        setup: Some("go mod download".into()),
        toolchain: "go version".into(),
        ..Draft::default()
    };
    draft.guard("go-vet", "go vet ./...");
    if project.files().any(|file| file.ends_with("_test.go")) {
        draft.suite("go-test", "go test -count=1 ./...", None);
    }
    Ok(Some(draft))
}
