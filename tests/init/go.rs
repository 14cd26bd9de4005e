//! What `init` writes for Go.

use super::{catches, writes};

#[test]
fn every_go_module_is_tested() {
    let modules = "mkdir -p sub testdata/x; touch {.,sub,testdata/x}/{go.mod,a_test.go}";
    writes(
        modules,
        &["\"go test -count=1 ./...", "cd sub && go test"],
        &["cd testdata", "paths = "],
    );
    let all = "go test -count=1 $(go list -m -f '{{.Path}}/...')";
    writes(
        &format!("{modules}; printf 'use (\\r\\n.\\r\\n./sub\\r\\n)' > go.work"),
        &[all],
        &["cd sub"],
    );
    writes(
        &format!("{modules}; echo 'use .' > go.work"),
        &[all, "cd sub && GOWORK=off go test"],
        &[],
    );
}

#[test]
fn vendored_go_modules_are_not_downloaded() {
    writes("touch go.mod", &["go mod download"], &[]);
    writes("mkdir vendor; touch go.mod vendor/modules.txt", &["go vet"], &["download"]);
}

#[test]
#[ignore = "needs go"]
fn a_stale_go_mod_fails() {
    catches(
        r#"mkdir b; printf 'module b\ngo 1.21\n' > b/go.mod; echo 'package b' > b/b.go
           printf 'module a\n\ngo 1.21\n\nrequire b v0.0.0\n\nreplace b => ./b\n' > go.mod
           printf 'package a\nimport _ "b"\n' > a_test.go"#,
        "sed -i s/1.21/1.21.1/ b/go.mod",
    );
}
