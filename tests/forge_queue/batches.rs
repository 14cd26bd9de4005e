//! What happens between two merges of one batch.

use landgate_test_forges::{NewPull, Protection};
use serde_json::json;

use super::{BY_FORGE, has_status, land, landed_files, says, team};
use crate::queue::suite_runs;
use crate::support::{Site, Team, on_every_forge, wait_until};

on_every_forge!(
    the_run_after_a_kill_finishes_the_batch,
    a_merge_by_hand_after_a_kill_is_noticed_and_measured,
    a_red_half_pauses_the_queue,
    by_default_the_base_never_holds_an_untested_tree,
    a_merge_by_hand_between_two_merges_pauses_the_queue,
    a_pull_request_is_read_again_before_its_merge,
    a_child_that_the_forge_would_merge_otherwise_waits_for_a_rebase,
    a_branch_that_must_be_up_to_date_waits_once_it_is_behind,
);

fn with_batch(site: Site, scripts: &[&str]) -> Team {
    let team = team(site, "squash", &format!("{BY_FORGE}\nsteps = false"));
    team.protect(Protection::default());
    scripts.iter().for_each(|script| _ = team.offer(script));
    team
}

/// Has the queue's git do `script` once, when it has just seen the first merge.
pub fn after_the_first_merge(team: &Team, script: &str) {
    let start = team.on_main("rev-parse");
    team.install(
        "git",
        &format!(
            "PATH=${{PATH#*:}}; case \" $* \" in *' ls-remote '*) ;; *) exec git \"$@\";; esac
             listing=$(git \"$@\") || exit; echo \"$listing\"
             if ! grep -q '^{start}.refs/heads/main$' <<<\"$listing\" && mkdir $ROOT/gap 2>/dev/null; then {script}; fi"
        ),
    );
}

fn kill_between_merges(team: &Team) {
    after_the_first_merge(team, "kill -KILL $PPID");
    assert_eq!(land(team).code, None);
    assert_eq!([team.page(1).state, team.page(2).state], ["merged", "open"]);
    team.sh("rm -r ../state");
}

fn the_run_after_a_kill_finishes_the_batch(site: Site) {
    let team = with_batch(site, &["touch one", "touch two"]);
    kill_between_merges(&team);
    let ran = land(&team).exits(0);
    assert!(ran.stdout.contains("left half landed"), "{}", ran.stdout);
    assert_eq!(landed_files(&team), "one two");
    assert_eq!(team.on_main("log -1 --format=%T"), ran.report()["tree"]);
    for number in [1, 2] {
        says(&team, number, &["**Landed** as"]);
        has_status(&team, number, "success: Landed as");
    }
    assert!(!land(&team).exits(0).stdout.contains("left half landed"));
}

fn a_merge_by_hand_after_a_kill_is_noticed_and_measured(site: Site) {
    let team = with_batch(site, &["touch one", "touch two"]);
    team.open("touch by-hand");
    kill_between_merges(&team);
    team.forge().merge_by_hand(3);
    team.forge().remove_label(2, "ready");

    let runs = suite_runs(&team);
    let ran = land(&team).exits(0);
    assert!(ran.stdout.contains("somebody else has moved the base since"), "{}", ran.stdout);
    assert_eq!((landed_files(&team).as_str(), suite_runs(&team)), ("by-hand one", runs + 1));
    assert_eq!(ran.report()["base"]["verdict"], "pass");
}

fn a_red_half_pauses_the_queue(site: Site) {
    let team = with_batch(site, &["touch bad", "touch repair"]);
    kill_between_merges(&team);
    team.forge().remove_label(2, "ready");
    team.offer("touch other");
    assert!(!team.has_branch("landgate-pause"));
    team.run("queue --land").run().refuses("the queue has paused itself");
    assert!(team.has_branch("landgate-pause"));
    assert_eq!(landed_files(&team), "bad");

    team.forge().add_label(2, "ready");
    team.run("queue --resume").run().exits(0);
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "bad other repair");
}

fn by_default_the_base_never_holds_an_untested_tree(site: Site) {
    let team = team(site, "squash", BY_FORGE);
    team.protect(Protection::default());
    for script in ["touch bad", "touch two", "touch repair"] {
        team.offer(script);
    }
    // Only all three together pass, and #3 may lose its label between the merges.
    assert_eq!(land(&team).exits(1).each("state"), json!(["held", "landed", "landed"]));
    assert_eq!(landed_files(&team), "repair two");
    assert!(!team.on_main("log --format=%B").contains("Landgate-Batch"));
}

fn a_merge_by_hand_between_two_merges_pauses_the_queue(site: Site) {
    let team = with_batch(site, &["touch one", "touch two"]);
    team.open("touch by-hand");
    after_the_first_merge(&team, "until [ -e $ROOT/merged ]; do sleep 0.02; done");
    let running = team.run("queue --land").spawn();
    wait_until("the first is merged", || team.path("gap").exists());
    team.forge().merge_by_hand(3);
    team.sh("touch ../merged");

    let ran = running.wait().refuses("somebody else moved the base before #2");
    assert!(ran.stderr.contains("by-hand") && team.has_branch("landgate-pause"), "{}", ran.stderr);
    assert_eq!(landed_files(&team), "by-hand one");
    has_status(&team, 2, "pending");
}

fn a_pull_request_is_read_again_before_its_merge(site: Site) {
    let team = with_batch(site, &["touch one", "touch vetoed", "touch three"]);
    after_the_first_merge(&team, "until [ -e $ROOT/go ]; do sleep 0.02; done");
    let running = team.run("queue --land --json").spawn();
    wait_until("the first is merged", || team.path("gap").exists());
    team.forge().request_changes(2, &team.reviewer);
    team.sh("touch ../go");
    let ran = running.wait().exits(0);
    assert_eq!(landed_files(&team), "one three");
    assert_eq!(team.on_main("log -1 --format=%T"), ran.report()["tree"]);
}

fn a_child_that_the_forge_would_merge_otherwise_waits_for_a_rebase(site: Site) {
    let team = with_batch(site, &["touch scaffold one"]);
    team.open_from("topic-1", NewPull::default(), "rm scaffold; touch two");
    team.forge().add_label(2, "ready");
    assert_eq!(team.run("queue --json").run().exits(0).each("state"), json!(["lands", "waits"]));
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed", "waits"]));
    let runs = suite_runs(&team);
    land(&team).exits(0);
    assert_eq!((landed_files(&team).as_str(), suite_runs(&team)), ("one scaffold", runs));
    says(&team, 2, &["it needs a rebase"]);

    team.push(2, "git fetch -q origin main; git rebase -q --onto FETCH_HEAD topic-1");
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "one two");
}

fn a_branch_that_must_be_up_to_date_waits_once_it_is_behind(site: Site) {
    let team = team(site, "merge", BY_FORGE);
    team.protect(Protection {
        needs_up_to_date: true,
        statuses: vec!["build"],
        ..Protection::default()
    });
    ["touch one", "touch two"].into_iter().for_each(|script| team.build(team.offer(script), true));
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "one");
    says(&team, 2, &["it is behind the base", "merge the base into it"]);
    has_status(&team, 2, "pending: Waiting: it is behind");

    // Another try at the merge would show as more statuses.
    let before = team.page(2);
    team.sh("rm -r ../state");
    land(&team).exits(0);
    assert_eq!(team.page(2), before);

    team.push(2, "git fetch -q origin main; git merge -q FETCH_HEAD");
    team.build(2, true);
    // Gitea takes in a push in the background, so the first run after it may still be told to wait.
    crate::support::wait_until("it has landed", || {
        land(&team).exits(0);
        site != Site::Gitea || landed_files(&team) == "one two"
    });
    assert_eq!(landed_files(&team), "one two");
}

#[test]
fn a_refusal_holds_back_only_its_own_pull_request() {
    for site in [Site::GitHub, Site::GitLab] {
        let team = with_batch(site, &["touch one", "touch two", "touch three"]);
        team.fake().refuse_merge(2, "Not on a Friday");
        let ran = land(&team).exits(1);
        assert_eq!(landed_files(&team), "one three");
        assert_eq!(team.on_main("log -1 --format=%T"), ran.report()["tree"]);
        assert_eq!(
            ran.report()["changes"][1]["checks"].as_array().unwrap().last().unwrap()["cached"],
            false
        );
        says(&team, 2, &["Not on a Friday", "What to do: ", "/landgate retry"]);
        has_status(&team, 2, "failure: Held back");

        team.forge().add_comment(2, team.contributor(), "/landgate retry");
        land(&team).exits(0);
        assert_eq!(landed_files(&team), "one three two");
    }
}

#[test]
fn a_merge_that_gives_another_tree_pauses_the_queue() {
    let team = with_batch(Site::GitHub, &["touch one", "touch two"]);
    // The forge's own git adds a file to each commit that it makes.
    team.sh_in(
        "remote.git",
        "printf '#!/bin/sh\\ntouch extra; git add extra' >hooks/pre-commit; chmod +x hooks/*",
    );
    let ran =
        team.run("queue --land").run().refuses("the merge of #1 has left the base at another tree");
    assert!(ran.stderr.contains("extra") && team.has_branch("landgate-pause"), "{}", ran.stderr);
    assert_eq!(landed_files(&team), "extra one");
}

#[test]
fn a_rebase_by_the_forge_tests_every_step_and_keeps_no_unfit_message() {
    let team = team(Site::GitHub, "rebase", BY_FORGE);
    for script in ["touch bad", "touch repair", "touch quiet; save 'Docs [skip ci]'"] {
        team.offer(script);
    }
    land(&team);
    assert!(!team.on_main("log --reverse --format= --name-only").contains("bad\nrepair"));
    assert!(landed_files(&team).contains("repair"));
    says(&team, 3, &["skips CI", "reword"]);
}

#[test]
fn a_half_that_a_refusal_leaves_is_not_said_to_have_passed() {
    let team = with_batch(Site::GitHub, &["touch bad", "touch repair"]);
    team.fake().refuse_merge(2, "Not on a Friday");
    let ran = team.run("queue --land").run().refuses("the base fails `tests`");
    assert!(ran.stdout.contains("is only a part of the batch"), "{}", ran.stdout);
    says(&team, 2, &["passes its checks, but cannot be merged"]);
}

#[test]
fn a_named_stack_lands_whole_by_the_forges_rebase() {
    let team = team(Site::GitHub, "rebase", BY_FORGE);
    team.open("touch one");
    team.open_from("topic-1", NewPull::default(), "touch two");
    team.advance("touch newer");
    team.run("queue 1 2 --land").run().exits(0);
    assert_eq!(landed_files(&team), "newer one two");
}
