//! What an author sees on the pull request's page, and can do from there.

use landgate_test_forges::{Access, Fault, NewPull};
use serde_json::json;

use super::{BY_FORGE, LABEL, comment, has_status, land, landed_files, says, team};
use crate::queue::watch::Watcher;
use crate::queue::{during_the_suite, suite_runs};
use crate::support::{Site, Team, on_every_forge, wait_until};

on_every_forge!(
    a_hold_lives_on_the_forge_until_a_comment_or_a_push_lifts_it,
    the_page_stays_true_when_a_pull_request_leaves,
    a_reverted_head_that_is_offered_again_lands_nothing,
    a_watcher_shows_each_place_and_takes_a_retry,
);

/// A run from cron, on a machine that has never seen the repository.
fn cron(team: &Team) -> crate::support::Ran {
    team.sh("rm -rf ../state");
    land(team)
}

fn a_hold_lives_on_the_forge_until_a_comment_or_a_push_lifts_it(site: Site) {
    let team = team(site, "squash", BY_FORGE);
    team.offer("touch bad-file");
    team.open("touch bad-too");
    cron(&team).exits(1);
    says(
        &team,
        1,
        &["fails once it is merged into the base", "tests: exited 1", "```text\nbad-file"],
    );
    let silent = team.page(2);
    assert!(silent.comments.is_empty() && silent.statuses.is_empty(), "it never asked");

    let costs_runs = || {
        let before = suite_runs(&team);
        cron(&team).exits(1);
        suite_runs(&team) > before
    };
    assert!(!costs_runs());
    team.forge().add_comment(
        1,
        &team.forge().add_account("stranger", Access::None),
        "/landgate retry",
    );
    team.forge().add_comment(1, &team.reviewer, "Should I say /landgate retry?");
    assert!(!costs_runs());
    for account in [&team.reviewer, team.contributor()] {
        team.forge().add_comment(1, account, "/landgate retry\r\n");
        assert!(costs_runs() && !costs_runs());
    }
    let before = suite_runs(&team);
    team.sh("rm -rf ../state");
    team.run("queue --land --retry 1").run().exits(1);
    assert!(suite_runs(&team) > before);

    team.push(1, "git mv bad-file good-file");
    cron(&team).exits(0);
    assert!(comment(&team, 1).starts_with("**Landed** as"));
    has_status(&team, 1, "success: Landed as");
}

fn the_page_stays_true_when_a_pull_request_leaves(site: Site) {
    let team = team(site, "merge", LABEL);
    ["touch bad-one", "touch bad-two"].into_iter().for_each(|script| _ = team.offer(script));
    cron(&team).exits(1);
    team.forge().remove_label(1, "ready");
    team.forge().merge_by_hand(2);
    cron(&team).exits(0);
    says(&team, 1, &["**Not in the queue:** it lacks the label `ready`"]);
    has_status(&team, 1, "pending: Not in the queue");
    assert_eq!(comment(&team, 2), "**Not in the queue:** it is no longer open.");
}

fn a_reverted_head_that_is_offered_again_lands_nothing(site: Site) {
    let team = team(site, "squash", LABEL);
    team.offer("touch one");
    land(&team).exits(0);
    team.advance("git pull -q origin main; git revert -n HEAD");
    team.open_from("topic-1", NewPull::default(), "");
    team.forge().add_label(2, "ready");

    assert_eq!(land(&team).exits(0).each("state"), json!(["waits"]));
    assert_eq!((team.page(2).state, landed_files(&team).as_str()), ("open", ""));
    says(&team, 2, &["it lands nothing", "revert the revert"]);
}

fn a_watcher_shows_each_place_and_takes_a_retry(site: Site) {
    let team = team(site, "merge", BY_FORGE);
    ["touch one", "touch bad"].into_iter().for_each(|script| _ = team.offer(script));
    during_the_suite(&team, "until test -e ../go; do sleep 0.02; done");
    let watcher = Watcher::of(&team, "watcher", team.run("queue --land --watch --every 200ms"));
    let shows = |number: u64, text: &str| {
        wait_until(&format!("#{number} says {text}"), || {
            let page = team.page(number);
            page.statuses.last().into_iter().chain(&page.comments).any(|it| it.contains(text))
        });
    };
    shows(2, "place 2");
    assert_eq!(team.page(2).comments.is_empty(), site != Site::GitLab);
    team.sh("touch ../go");
    shows(1, "**Landed**");
    shows(2, "/landgate retry");

    team.offer("touch repair");
    shows(3, "**Landed**");
    assert_eq!(team.page(2).state, "open");
    team.forge().add_comment(2, team.contributor(), "/landgate retry");
    shows(2, "**Landed**");
    watcher.stop();
}

#[test]
fn the_log_in_a_comment_has_no_secret_and_no_markup() {
    let suite = "[env]\nsecret = ['KEY']\n[suite.loud]\nrun = 'echo key $KEY; echo \"@all \\`\\`\\`\"; test ! -e loud'";
    let team = team(Site::GitHub, "merge", &format!("{suite}\n{LABEL}"));
    team.offer("touch loud");
    team.run("queue --land").env("KEY", "hunter2-hunter2").run().exits(1);
    says(&team, 1, &["````text\n", "key ***\n@all ```\n"]);
    assert!(!team.page(1).comments[0].contains("hunter2"));
}

#[test]
fn a_status_that_may_not_be_set_is_a_note() {
    let team = team(Site::GitHub, "squash", LABEL);
    team.offer("touch one");
    (0..3).for_each(|_| team.fake().fail_next("POST", "/statuses/", Fault::Status(403)));
    let ran = land(&team).exits(0);
    assert_eq!(
        ran.stdout.matches("the status `landgate` was not set").count(),
        1,
        "{}",
        ran.stdout
    );
    assert_eq!((landed_files(&team).as_str(), team.fake().faults_left()), ("one", 0));
}

#[test]
fn a_branch_that_lives_on_keeps_its_pull_requests() {
    let team = team(Site::GitHub, "merge", &format!("{BY_FORGE}\ndelete_branches = true"));
    team.offer("touch one");
    team.open_from("topic-1", NewPull { base: "topic-1", ..NewPull::default() }, "touch two");
    team.sh_in("remote.git", "git symbolic-ref HEAD refs/heads/topic-1");
    team.run("queue --land --base origin/main").run().exits(0);
    assert_eq!((landed_files(&team).as_str(), team.page(2).base.as_str()), ("one", "topic-1"));
    assert!(team.has_branch("topic-1"));
}

#[test]
fn the_job_that_lands_a_report_tells_those_that_wait_too() {
    let team = team(Site::GitHub, "squash", &format!("{BY_FORGE}\napprovals = 1"));
    team.approve(team.offer("touch one"));
    team.offer("touch two");
    std::fs::write(team.path("report.json"), team.json("queue 1").exits(0).stdout).unwrap();
    team.run("queue --land --report ../report.json").run().exits(0);
    assert_eq!(team.page(1).state, "merged");
    says(&team, 2, &["it has 0 of 1 approvals"]);
}

#[test]
fn a_success_that_a_killed_run_has_left_is_taken_back() {
    let team = team(Site::GitHub, "merge", LABEL);
    team.offer("touch one");
    team.install(
        "git",
        "[ $1 = push ] && kill -KILL $PPID && exit; PATH=${PATH#*:}; exec git \"$@\"",
    );
    assert_eq!(land(&team).code, None);
    has_status(&team, 1, "success");
    team.forge().remove_label(1, "ready");
    cron(&team).exits(0);
    has_status(&team, 1, "pending: Not in the queue");
}

#[test]
fn a_child_that_cannot_be_retargeted_keeps_its_parents_branch() {
    let team = team(Site::GitHub, "merge", &format!("{BY_FORGE}\ndelete_branches = true"));
    team.offer("touch one");
    team.open_from("topic-1", NewPull { base: "topic-1", ..NewPull::default() }, "touch two");
    team.fake().fail_next("PATCH", "pulls/2", Fault::Status(422));
    assert!(land(&team).exits(0).stdout.contains("#2 was not retargeted"));
    assert!(team.has_branch("topic-1") && comment(&team, 1).starts_with("**Landed**"));
}

#[test]
fn a_second_pull_request_at_the_same_head_holds_up_nothing() {
    let team = team(Site::GitHub, "merge", &format!("{BY_FORGE}\napprovals = 1"));
    team.offer("touch one");
    team.open_from("topic-1", NewPull::default(), "");
    team.open_from("topic-1", NewPull::default(), "touch three");
    [2, 3].into_iter().for_each(|number| team.forge().add_label(number, "ready"));
    team.approve(3);
    land(&team).exits(0);
    says(&team, 3, &["it contains #"]);
    assert!(!comment(&team, 3).contains('\u{2060}'));

    team.forge().remove_label(3, "ready");
    team.approve(1);
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "one");
}

#[test]
fn an_interrupted_run_takes_its_success_back() {
    let team = team(Site::GitHub, "merge", LABEL);
    team.offer("touch one");
    team.install(
        "git",
        "[ $1 = push ] && kill -TERM $PPID && exec sleep 60; PATH=${PATH#*:}; exec git \"$@\"",
    );
    land(&team).exits(143);
    assert!(team.page(1).statuses.iter().any(|status| status.starts_with("success")));
    has_status(&team, 1, "pending");
}

#[test]
fn a_branch_that_has_moved_on_keeps_its_pull_requests() {
    let team = team(Site::GitHub, "merge", &format!("{BY_FORGE}\ndelete_branches = true"));
    team.offer("touch one");
    team.open_from("topic-1", NewPull { base: "topic-1", ..NewPull::default() }, "touch two");
    // The forge has not yet moved the pull request's ref.
    team.author("git checkout -q topic-1; touch later; save; git push -q origin HEAD");
    land(&team).exits(0);
    assert_eq!((landed_files(&team).as_str(), team.page(2).base.as_str()), ("one", "topic-1"));
    assert!(team.has_branch("topic-1"));
}
