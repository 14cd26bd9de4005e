//! What a fake forge does in its bare repository, with real git.

use std::path::Path;
use std::process::Command;

/// The head of a pull request, under the name that either forge gives its ref.
pub fn head(repository: &Path, number: u64) -> Option<String> {
    let refs = ["pull", "merge-requests"].map(|family| format!("refs/{family}/{number}/head"));
    git(repository, "", &["for-each-ref", "--format=%(objectname)", &refs[0], &refs[1]])
        .filter(|id| !id.is_empty())
}

pub fn contains(repository: &Path, commit: &str, ancestor: &str) -> bool {
    git(repository, "", &["merge-base", "--is-ancestor", ancestor, commit]).is_some()
}

pub fn delete_branch(repository: &Path, branch: &str) {
    git(repository, "", &["update-ref", "-d", &format!("refs/heads/{branch}")]).unwrap();
}

/// Moves the branch `base`, past the repository's hooks. It returns the new tip, or `None` for a conflict.
pub fn merge(
    repository: &Path,
    base: &str,
    head: &str,
    method: &str,
    message: &str,
    login: &str,
) -> Option<String> {
    let (folder, branch) = (tempfile::tempdir().unwrap(), format!("refs/heads/{base}"));
    let path = folder.path().to_str().unwrap();
    git(repository, login, &["worktree", "add", "--detach", path, &branch]).unwrap();
    let run = |arguments: &[&str]| git(folder.path(), login, arguments);
    let merged = match method {
        "rebase" => run(&["rebase", &branch, head]),
        _ => run(&[
            "merge",
            "--no-commit",
            if method == "squash" { "--squash" } else { "--no-ff" },
            head,
        ])
        .and_then(|_| run(&["commit", "--allow-empty", "--cleanup=whitespace", "-m", message])),
    };
    let tip = merged.and_then(|_| run(&["rev-parse", "HEAD"]));
    tip.iter().for_each(|tip| _ = run(&["update-ref", &branch, tip]).unwrap());
    git(repository, login, &["worktree", "remove", "--force", path]).unwrap();
    tip
}

fn git(folder: &Path, login: &str, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    git.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    git.args(["-c", &format!("user.name={login}"), "-c", "user.email=forge@example.invalid"]);
    let output = git.args(arguments).output().unwrap();
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
