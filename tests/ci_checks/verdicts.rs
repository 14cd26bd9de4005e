use landgate_test_forges::{Access, Fake, TestForge};
use serde_json::json;

use super::{hosted, policy, post, run};
use crate::support::World;

#[test]
fn the_named_checks_decide_and_several_trees_are_out_at_once() {
    for forge in [Fake::github(), Fake::gitlab()] {
        let scripts = ["touch one; save 'docs [skip ci]'", "touch bad"];
        let hosted = hosted(forge, &policy("guard", ""), &scripts);
        let before = hosted.fingerprint("clone");
        // This CI answers nothing until it has two branches.
        let mut first = None;
        let landgate = hosted.by(&hosted.author, "tree-health --json --jobs 2");
        let (ran, builds) = hosted.with_ci(landgate, |build| match &first {
            None => first = Some(build.clone()),
            Some(first) => [first, build].into_iter().for_each(|build| post(&hosted, build)),
        });
        assert_eq!(ran.exits(1).each("verdict"), json!(["pass", "fail"]));
        assert_eq!(builds.len(), 3, "the base is measured too");
        assert!(builds.iter().all(|build| !build.messages.contains("skip")), "{builds:?}");
        assert_eq!(hosted.fingerprint("clone"), before);
        assert!(hosted.scratch_refs().is_empty());
    }
}

#[test]
fn an_earlier_runs_pass_does_not_speak_for_the_same_tree() {
    let hosted = hosted(Fake::github(), &policy("suite", ""), &["touch one"]);
    let voter = hosted.forge.add_account("voter", Access::Write);
    let (ran, earlier) = hosted.with_ci(hosted.by(&voter, "vote 1"), |build| post(&hosted, build));
    ran.exits(0);

    let (ran, builds) = hosted.with_ci(hosted.by(&voter, "plan-suite 1 --json"), |build| {
        let conclusion = if build.has("one") { "failure" } else { "success" };
        hosted.forge.add_check_run(&build.commit, "test", None);
        hosted.forge.add_check_run(&build.commit, "build", Some("success"));
        hosted.forge.add_check_run(&build.commit, "test", Some(conclusion));
    });
    let ran = ran.exits(1);
    assert_ne!(builds[0].commit, earlier[0].commit);
    let said = format!("`test` failed on the CI ({}/runs/", hosted.forge.url());
    assert!(ran.check(0, "reason").as_str().unwrap().starts_with(&said), "{}", ran.stdout);
    assert!(ran.check_log(0).contains(&said));
}

#[test]
fn what_is_absent_pending_or_skipped_is_unmeasured() {
    for (name, conclusion, timeout, cause) in [
        ("tests", Some("success"), "1s", "`test` did not appear"),
        ("test", None, "1s", "after 1s"),
        ("test", Some("skipped"), "2m", "`test` ended without a verdict"),
    ] {
        let policy = policy("guard", &format!("timeout = '{timeout}'"));
        let hosted = hosted(Fake::github(), &policy, &["touch one"]);
        // The push ends only once the CI has spoken, so the short timeout races with nothing.
        hosted.intercept("push", "git \"$@\" && until test -e $ROOT/built; do sleep 0.02; done");
        let (ran, _) = hosted.with_ci(hosted.anonymous("tree-health 1 --json"), |build| {
            hosted.forge.add_check_run(&build.commit, "build", Some("success"));
            hosted.forge.add_check_run(&build.commit, name, conclusion);
            hosted.sh("touch ../built");
        });
        assert!(ran.gives_no_verdict(cause).check_log(0).contains(&format!("`{name}`")));
    }
}

#[test]
fn other_commands_know_what_to_do_with_it() {
    let scripts = ["mkdir tests; touch tests/new fix"];
    let hosted = hosted(Fake::github(), &policy("suite", ""), &scripts);
    let (ran, _) = hosted.with_ci(hosted.anonymous("control 1"), |build| {
        let is_red = build.has("tests/new") && !build.has("fix");
        hosted.forge.add_status(&build.commit, "build", "success");
        hosted.forge.add_status(&build.commit, "test", if is_red { "failure" } else { "success" });
    });
    assert!(ran.exits(0).stdout.contains("fail without the change"));

    run(&hosted, "plan-suite 1 --keep $ROOT/kept").0.exits(0);
    assert!(hosted.path("kept/fix").exists());
    hosted.json("plan-suite 1").gives_no_verdict("needs a forge");

    hosted.anonymous("why-env").run().refuses("every suite runs on the CI");
    hosted.advance(&policy("suite", "[suite.here]\nrun = 'true'"));
    assert!(hosted.anonymous("why-env").run().exits(0).stderr.contains("`fleet` is left out"));
}

#[test]
fn keys_that_do_not_go_with_ci_are_refused_with_their_line() {
    let world = World::new("touch file");
    for (keys, cause) in [
        ("ci = ['a']\nrun = 'true'", "line 3: unknown field `run`"),
        ("warm = ['src']\nci = ['a']", "line 2: unknown field `warm`"),
        ("ci = []", "line 2: `ci` names no check"),
        ("ci = [' ']", "a name in `ci` is empty"),
        ("timeout = '1s'", "line 1: missing field `run`"),
    ] {
        std::fs::write(world.path("policy"), format!("[guard.g]\n{keys}")).unwrap();
        world.landgate("tree-health main --config $ROOT/policy").run().refuses(cause);
    }
}

#[test]
fn the_link_to_a_failed_run_can_be_clicked() {
    let hosted = hosted(Fake::github(), &policy("suite", ""), &["touch bad"]);
    let voter = hosted.forge.add_account("voter", Access::Write);
    hosted.with_ci(hosted.by(&voter, "vote 1"), |build| {
        ["build", "test"]
            .iter()
            .for_each(|it| hosted.forge.add_status(&build.commit, it, "success"));
    });
    let landgate = hosted.by(&voter, "queue 1 --land --rerun --format markdown");
    let ran = hosted.with_ci(landgate, |build| post(&hosted, build)).0.exits(1);
    let link = format!("[on the CI](<{}>)", landgate_test_forges::STATUS_URL);
    assert!(ran.stdout.contains(&link), "{}", ran.stdout);
    assert!(hosted.forge.comments(1)[0].contains(&link));
}

#[test]
fn a_namesake_that_still_waits_for_the_jobs_it_needs_is_waited_for() {
    let hosted = hosted(Fake::github(), &policy("suite", ""), &["touch one"]);
    let forge = &hosted.forge;
    let landgate = hosted.by(&hosted.author, "plan-suite 1 --json");
    let (ran, _) = hosted.with_ci(landgate, |build| {
        if !build.has("one") {
            return post(&hosted, build);
        }
        forge.add_workflow_run(2, &build.commit, 2, "push");
        forge.set_workflow_status(2, "in_progress");
        post(&hosted, build);
        let listings = || {
            forge.requests().iter().filter(|it| it.url.path().ends_with("/actions/runs")).count()
        };
        crate::support::wait_until("it has asked about the workflow twice", || listings() >= 2);
        forge.add_check_run_in(2, &build.commit, "test", Some("failure"));
        forge.set_workflow_status(2, "completed");
    });
    assert_eq!(ran.exits(1).check(0, "verdict"), "fail");
}
