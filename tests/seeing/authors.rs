//! What the author of a pull request is told, who has never heard of landgate.

use super::{block_suite, get, serve_in_public, watch};
use crate::forge_queue::{LABEL, comment, has_status, land, says, team};
use crate::support::{Site, Team, on_every_forge, wait_until};

on_every_forge!(a_red_base_is_named_with_its_check_its_commit_and_its_log);

#[track_caller]
fn await_status(team: &Team, number: u64, start: &str) -> String {
    let last = || team.page(number).statuses.pop().unwrap_or_default();
    wait_until(&format!("#{number} says {start}"), || last().starts_with(start));
    last()
}

#[test]
fn a_status_says_that_it_is_being_tested_when_it_should_land_and_that_the_queue_has_stopped() {
    let team = team(Site::GitHub, "merge", LABEL);
    team.offer("touch first");
    let watcher = watch(&team, "");
    await_status(&team, 1, "success: Landed");
    block_suite(&team);
    team.offer("touch tested");
    let status = await_status(&team, 2, "pending: Being tested");
    assert!(
        regex::Regex::new(r"should land by \d\d:\d\d UTC$").unwrap().is_match(&status),
        "{status}"
    );
    team.offer("touch behind");
    await_status(&team, 3, "pending: In line: place 2; it should land by");

    watcher.stop();
    for number in [2, 3] {
        has_status(&team, number, "pending: Waiting: the queue has stopped");
    }
    let _watcher = watch(&team, "");
    await_status(&team, 3, "success: Landed");
}

fn a_red_base_is_named_with_its_check_its_commit_and_its_log(site: Site) {
    let team = team(site, "merge", LABEL);
    team.offer("touch innocent");
    team.author("git checkout -q main");
    let red = team.advance("touch bad-push");
    let _watcher = watch(&team, &serve_in_public());
    wait_until("it is told", || team.page(1).comments.concat().contains("does not pass"));
    says(&team, 1, &[&red[..7], "even without this change", "tests: exited 1", "bad-push"]);

    let text = comment(&team, 1);
    let page = text.rsplit_once("](").unwrap().1.trim_end_matches(')');
    let log = super::link(page, &get(page).1, "See this in the whole log");
    assert!(get(&log).1.contains("bad-push"));
}

#[test]
fn a_retry_that_fails_again_says_so() {
    let team = team(Site::GitHub, "merge", LABEL);
    team.offer("touch bad");
    land(&team).exits(1);
    says(&team, 1, &["fails once it is merged into the base"]);
    assert!(!comment(&team, 1).contains("has been tried again"));
    team.forge().add_comment(1, team.contributor(), "/landgate retry");
    land(&team).exits(1);
    says(&team, 1, &["It has been tried again, and still does not pass."]);
}

#[test]
fn a_conflict_names_the_change_ahead_and_has_a_line_for_each_file() {
    let team = team(Site::GitHub, "merge", LABEL);
    block_suite(&team);
    team.offer("touch innocent");
    team.offer("echo 1 | tee one >two");
    team.offer("echo 2 | tee one >two");
    let _watcher = watch(&team, "");
    await_status(&team, 3, "pending: Waiting: it conflicts with #2, ahead of it in line");
    team.sh("touch ../released");
    wait_until("it is held", || team.page(3).comments.concat().contains("conflicts with #2"));
    says(&team, 3, &["conflict in one\n", "conflict in two\n"]);
    assert!(!comment(&team, 3).contains("\\n"));
}

#[test]
fn a_change_that_moves_the_suite_hears_which_policy_judges_it() {
    let team = team(Site::GitHub, "merge", LABEL);
    team.offer("mv suite.sh test.sh; sed -i s/suite.sh/test.sh/ landgate.toml");
    team.offer("touch other");
    land(&team);
    says(&team, 1, &["judged by that file as the base has it", "split it in two"]);
    assert!(!comment(&team, 1).contains("measured"));
}

#[test]
fn only_who_has_asked_is_told_of_the_label_or_gets_a_line_in_the_log() {
    let team = team(Site::GitHub, "merge", &format!("{LABEL}\nurgent = 'hotfix'"));
    team.open("touch urgent");
    team.forge().add_label(1, "hotfix");
    team.open("touch unlabelled");
    team.offer("touch ready");
    let watcher = watch(&team, "");
    await_status(&team, 3, "success: Landed");
    await_status(&team, 1, "pending: Not in the queue");
    let log = watcher.stop();
    says(&team, 1, &["it lacks the label `ready`"]);
    assert!(team.page(2).comments.is_empty() && log.contains("#3") && !log.contains("#2"), "{log}");
}

#[test]
fn the_next_step_for_one_that_waits_for_ci_names_the_check() {
    let team =
        team(Site::GitHub, "merge", &format!("[votes]\nrequired_checks = ['build']\n{LABEL}"));
    team.offer("touch one");
    let text = team.run("queue --land").run().exits(0).stdout;
    assert!(text.contains("# once `build` is green on #1") && !text.contains("votes"), "{text}");
}

#[test]
fn with_lanes_a_status_names_the_change_that_it_waits_behind() {
    let team = team(Site::GitHub, "merge", &format!("{LABEL}\n[suite.more]\nrun = 'true'"));
    block_suite(&team);
    let _watcher = watch(&team, "");
    team.offer("touch first");
    await_status(&team, 1, "pending: Being tested");
    team.offer("touch second");
    let says = |text: &str| team.page(2).statuses.last().is_some_and(|it| it.contains(text));
    wait_until("it is told", || says("behind #1 (tests, more)"));
}
