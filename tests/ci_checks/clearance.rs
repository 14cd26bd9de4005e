use landgate_test_forges::{Access, Fake, Head, NewPull, TestForge};
use serde_json::json;

use super::{hosted, policy, run};

#[test]
fn a_strangers_change_is_pushed_only_with_consent_or_trust() {
    for forge in [Fake::github(), Fake::gitlab()] {
        let hosted = hosted(forge, &policy("suite", ""), &[]);
        let stranger = hosted.forge.add_account("stranger", Access::Read);
        hosted.forge.open_pull(&stranger, NewPull::default());
        hosted.forge.set_head(1, Head::Live(hosted.path("remote.git")));
        hosted.push(1, "touch strange");
        hosted.open(NewPull::default(), "touch own");
        let is_kept_out = |file: &str| {
            let (ran, builds) = run(&hosted, "queue");
            assert_eq!(ran.exits(0).each("state"), json!(["waits", "lands"]));
            assert!(builds.iter().any(|build| build.has("own")), "{builds:?}");
            assert!(builds.iter().all(|build| !build.has(file)), "{builds:?}");
        };
        is_kept_out("strange");
        for command in ["plan-suite", "plan-suite 1", "vote 1"] {
            let (ran, builds) = run(&hosted, command);
            assert!(ran.exits(2).stdout.contains("not run on the CI, since #1"));
            assert!(builds.is_empty(), "nor beneath a writer's change");
        }

        run(&hosted, "vote 1 --trust").0.exits(0);
        is_kept_out("strange");
        hosted.forge.approve(1, &hosted.forge.add_account("reviewer", Access::Write));
        assert_eq!(run(&hosted, "queue").0.exits(0).each("state"), json!(["lands", "lands"]));

        hosted.push(1, "touch stranger");
        is_kept_out("stranger");
    }
}

#[test]
fn a_local_branch_must_be_named() {
    let hosted = hosted(Fake::github(), &policy("guard", ""), &[]);
    hosted.sh("git checkout -qb topic; touch one; save");
    let (ran, builds) = run(&hosted, "tree-health --branches");
    ran.gives_no_verdict("not pushed");
    assert!(builds.is_empty());
    run(&hosted, "sequence topic").0.exits(0);
}

#[test]
fn uncommitted_work_is_never_pushed() {
    let hosted = hosted(Fake::github(), &policy("guard", ""), &[]);
    hosted.sh("touch private");
    let (ran, builds) = run(&hosted, "tree-health .");
    ran.gives_no_verdict("holds uncommitted work");
    assert!(builds.is_empty());
    hosted.sh("save");
    assert_eq!(run(&hosted, "tree-health .").1.len(), 1);
}

#[test]
fn an_edit_to_the_cis_definition_is_pushed_only_with_consent() {
    let workflow = "mkdir -p .github/workflows; touch .github/workflows/ci.yml";
    let hosted =
        hosted(Fake::github(), &policy("suite", ""), &[workflow, "touch bad", "touch fine"]);
    let (ran, builds) = run(&hosted, "queue 1 2 3 --land");
    assert_eq!(ran.each("state"), json!(["held", "held", "landed"]));
    ran.gives_no_verdict("the CI's own definition, .github/workflows/ci.yml");
    assert!(builds.iter().any(|build| build.has("fine")), "{builds:?}");
    assert!(builds.iter().all(|build| !build.has(".github/workflows/ci.yml")));
    assert_eq!(hosted.sh_in("remote.git", "git ls-tree --name-only main"), "fine\nlandgate.toml");

    hosted.forge.approve(1, &hosted.forge.add_account("reviewer", Access::Write));
    let (ran, builds) = run(&hosted, "queue 1");
    assert_eq!(ran.exits(0).each("state"), json!(["lands"]));
    assert!(builds.iter().any(|build| build.has(".github/workflows/ci.yml")));
}

#[test]
fn the_bases_trusted_files_judge_on_the_ci_too() {
    let start = format!("{}\ntouch judge", policy("guard", "trusted = ['judge']"));
    let hosted = hosted(Fake::github(), &start, &["rm judge; touch one"]);
    let (ran, builds) = run(&hosted, "tree-health 1");
    ran.exits(0);
    let seen: Vec<_> = builds.iter().map(|build| [build.has("one"), build.has("judge")]).collect();
    assert_eq!(seen, [[true, true], [true, false]]);
}
