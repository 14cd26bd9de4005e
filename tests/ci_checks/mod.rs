//! Checks with `ci`: their verdicts, their branches, and whose code is pushed.

mod branches;
mod clearance;
mod outages;
mod reuse;
mod verdicts;

use landgate_test_forges::{Fake, NewPull, TestForge};

use crate::support::{Build, Hosted, Ran};

fn policy(kind: &str, more: &str) -> String {
    format!("cat >landgate.toml <<'END'\n[{kind}.fleet]\nci = ['build', 'test']\n{more}\nEND")
}

/// With a pull request for each of `scripts`.
fn hosted(forge: Fake, policy: &str, scripts: &[&str]) -> Hosted {
    let hosted = Hosted::new(forge, policy);
    hosted.sh("git config user.name Lander; git config user.email lander@example.invalid");
    scripts.iter().for_each(|script| _ = hosted.open(NewPull::default(), script));
    hosted
}

/// `test` fails on a file called `bad`. A check that nobody asked for always fails.
fn post(hosted: &Hosted, build: &Build) {
    let failure = if hosted.forge.kind() == "gitlab" { "failed" } else { "failure" };
    hosted.forge.add_status(&build.commit, "other", failure);
    hosted.forge.add_status(&build.commit, "build", "success");
    hosted.forge.add_status(
        &build.commit,
        "test",
        if build.has("bad") { failure } else { "success" },
    );
}

fn run(hosted: &Hosted, arguments: &str) -> (Ran, Vec<Build>) {
    let landgate = hosted.by(&hosted.author, &format!("{arguments} --json"));
    hosted.with_ci(landgate, |build| post(hosted, build))
}
