//! On a forge: who may land, and what the forge hears of it.

use landgate_test_forges::{Access, Account, NewPull, TestForge};
use serde_json::json;

use super::{give_identity, landed_files, project, remote};
use crate::support::Hosted;
use crate::support::wait_until;

/// With the account that runs the queue.
pub(super) fn on_each_forge(policy: &str) -> Vec<(Hosted, Account)> {
    let with_bot = |hosted: Hosted| {
        give_identity(&hosted);
        let bot = hosted.forge.add_account("queue", Access::Write);
        (hosted, bot)
    };
    Hosted::on_each(&project(policy)).map(with_bot).collect()
}

pub(super) fn open_all(hosted: &Hosted, scripts: &[&str]) {
    scripts.iter().for_each(|script| _ = hosted.open(NewPull::default(), script));
}

#[test]
fn the_label_admits_and_naming_stands_in_for_it_alone() {
    for (hosted, bot) in on_each_forge("[queue]\nlabel = 'ready'") {
        open_all(&hosted, &["touch one", "touch two", "touch three"]);
        [1, 3].into_iter().for_each(|number| hosted.forge.add_label(number, "ready"));
        hosted.forge.request_changes(3, &hosted.forge.add_account("reviewer", Access::Write));
        hosted.anonymous("queue --land").run().refuses("needs a token");

        let ran = hosted.by(&bot, "queue --land --json").run().exits(0);
        assert_eq!(
            ran.each("reason"),
            json!([null, "it lacks the label `ready`", "it is vetoed by reviewer"])
        );
        assert_eq!(landed_files(&hosted), "one");
        assert_eq!(
            hosted.by(&bot, "queue 2 3 --land --json").run().exits(0).each("state"),
            json!(["landed", "waits"])
        );
        assert_eq!(landed_files(&hosted), "one two");
    }
}

#[test]
fn votes_and_required_checks_are_asked_of_a_named_change_too() {
    for (hosted, bot) in on_each_forge("[votes]\nmin = 1\nrequired_checks = ['build']") {
        let head = hosted.open(NewPull::default(), "touch one");
        let reason =
            || hosted.by(&bot, "queue 1 --land --json").run().exits(0).each("reason")[0].clone();
        assert_eq!(reason(), "it has 0 of 1 votes");
        assert_eq!(hosted.by(&bot, "queue 1 --json").run().each("next"), json!(["vote"]));
        assert!(hosted.by(&bot, "queue 1").run().stdout.contains("next   landgate votes 1"));
        hosted.by(&bot, "vote 1").run().exits(0);
        assert_eq!(reason(), "its required check `build` is not green");

        hosted.author("git push -q origin pr1:refs/heads/topic");
        hosted.forge.add_status(&head, "build", "success");
        assert_eq!(
            hosted.by(&bot, "queue origin/topic --land --json").run().each("state"),
            json!(["waits"])
        );
        hosted.advance("touch newer");
        hosted.by(&bot, "queue --land --method squash").run().exits(0);
        assert_eq!(landed_files(&hosted), "newer one");
    }
}

#[test]
fn a_vetoed_change_does_not_land_inside_another_or_under_another_name() {
    for (hosted, bot) in on_each_forge("") {
        let head = hosted.open(NewPull::default(), "touch one");
        hosted.open(NewPull::default(), "git reset -q --hard pr1; touch two");
        hosted.forge.request_changes(1, &bot);
        hosted.sh(&format!("git fetch -q origin {}", hosted.pull_ref(1)));
        for names in ["2", "2 1", &head] {
            let ran = hosted.by(&bot, &format!("queue {names} --land --json")).run().exits(0);
            assert_eq!(ran.each("reason")[0], "it contains #1, which is held back");
        }
        assert_eq!(landed_files(&hosted), "");
    }
}

#[test]
fn a_veto_during_the_suite_stops_the_landing() {
    let (hosted, bot) = on_each_forge("").remove(0);
    open_all(&hosted, &["touch one"]);
    super::during_the_suite(&hosted, "until test -e ../vetoed; do sleep 0.02; done");
    let running = hosted.by(&bot, "queue 1 --land --json").spawn();
    wait_until("the suite runs", || hosted.path("doing").exists());
    hosted.forge.request_changes(1, &bot);
    hosted.sh("touch ../vetoed");
    assert_eq!(running.wait().exits(0).each("state"), json!(["waits"]));
    assert_eq!(landed_files(&hosted), "");
}

#[test]
fn what_lands_is_closed_with_a_link_and_what_is_held_back_gets_one_comment() {
    for (hosted, bot) in on_each_forge("[merge]\nmethod = 'squash'") {
        hosted.open(NewPull { title: "Add the left", ..NewPull::default() }, "touch left");
        open_all(&hosted, &["touch right"]);
        let sigil = if hosted.forge.kind() == "gitlab" { '!' } else { '#' };
        hosted.by(&bot, "queue 1 2").run().exits(1);
        assert!(hosted.forge.comments(2).is_empty(), "a preview says nothing");

        hosted.by(&bot, "queue 1 2 --land").run().exits(1);
        assert_eq!(remote(&hosted, "log -1 --format=%s main"), format!("Add the left ({sigil}1)"));
        assert!(
            !hosted.forge.is_open(1)
                && hosted.forge.comments(1)[0].contains(&remote(&hosted, "rev-parse main"))
        );
        assert!(
            hosted.forge.is_open(2)
                && hosted.forge.comments(2)[0].contains(&format!("fails together with {sigil}1"))
        );

        hosted.by(&bot, "queue 1 2 --land").run().exits(1);
        let comments = [1, 2].map(|number| hosted.forge.comments(number));
        assert!(
            comments.iter().all(|comments| comments.len() == 1)
                && comments[1][0].contains("fails once it is merged into the base"),
            "{comments:?}"
        );
    }
}

#[test]
fn the_run_after_a_crash_closes_what_had_landed() {
    let (hosted, bot) =
        on_each_forge("[merge]\nmethod = 'squash'\n[queue]\nlabel = 'ready'").remove(0);
    open_all(&hosted, &["touch one"]);
    hosted.forge.add_label(1, "ready");
    hosted.install(
        "git",
        "PATH=${PATH#*:}; git \"$@\"; code=$?; [ $1 = push ] && kill -KILL $PPID; exit $code",
    );
    assert_eq!(hosted.by(&bot, "queue --land").run().code, None);
    let tip = remote(&hosted, "rev-parse main");
    assert!(hosted.forge.is_open(1) && landed_files(&hosted) == "one");

    hosted.by(&bot, "queue --land").run().exits(0);
    assert!(!hosted.forge.is_open(1) && remote(&hosted, "rev-parse main") == tip);
    hosted.by(&bot, "queue --land").run().exits(0);
}

#[test]
fn a_conflict_with_the_base_does_not_get_a_vetoed_change_in() {
    let (hosted, bot) = on_each_forge("").remove(0);
    hosted.open(NewPull::default(), "echo 1 >shared; touch one");
    hosted.advance("echo base >shared");
    hosted
        .open(NewPull::default(), "git reset -q --hard pr1; git merge -q -s ours main; touch two");
    hosted.open(NewPull::default(), "echo 0 >shared");
    hosted.forge.request_changes(1, &bot);
    assert_eq!(hosted.by(&bot, "queue 2 --land --json").run().each("state"), json!(["waits"]));

    // After #3, which undoes the base's edit, #1 merges.
    let report = hosted.json("plan-suite 3 1").exits(0).stdout;
    std::fs::write(hosted.path("report.json"), report).unwrap();
    hosted.by(&bot, "queue 3 1 --land --report ../report.json").run().refuses("holds #1");
    assert_eq!(landed_files(&hosted), "");
}

#[test]
fn a_push_to_a_vetoed_parent_does_not_set_its_child_free_nor_does_a_child_hold_its_parent() {
    let (hosted, bot) = on_each_forge("").remove(0);
    hosted.open(NewPull::default(), "touch one");
    hosted.open(NewPull::default(), "git reset -q --hard pr1; touch two");
    hosted.push(1, "git reset -q --hard pr2~; echo mended >one");
    let states =
        |names: &str| hosted.by(&bot, &format!("queue {names} --json")).run().each("state");

    hosted.forge.request_changes(2, &bot);
    assert_eq!(states("1"), json!(["lands"]));
    hosted.forge.dismiss_review(2, &bot);
    assert_eq!(states("2"), json!(["lands"]));
    hosted.forge.request_changes(1, &bot);
    assert_eq!([states("2"), states("1 2")], [json!(["waits"]), json!(["waits", "waits"])]);
}

#[test]
fn votes_do_not_cover_what_the_bases_movement_adds_to_a_change() {
    let (hosted, bot) = on_each_forge("[votes]\nmin = 1").remove(0);
    hosted.open(NewPull::default(), "touch one; echo 1 >risky");
    hosted.advance("echo 1 >risky");
    hosted.by(&bot, "vote 1").run().exits(0);
    hosted.advance("rm risky");
    assert_eq!(
        hosted.by(&bot, "queue --land --json").run().exits(0).each("state"),
        json!(["waits"])
    );
}

#[test]
fn a_parent_that_landed_inside_its_child_does_not_land_again() {
    let (hosted, bot) = on_each_forge("[merge]\nmethod = 'squash'").remove(0);
    hosted.open(NewPull::default(), "touch scaffold");
    hosted.open(NewPull::default(), "git reset -q --hard pr1; rm scaffold; touch two");
    hosted.by(&bot, "queue 2 --land").run().exits(0);
    hosted.by(&bot, "queue 1 --land").run().exits(0);
    assert!(landed_files(&hosted) == "two" && !hosted.forge.is_open(1));
}

#[test]
fn a_head_that_is_pushed_back_to_the_base_is_not_closed_as_landed() {
    let (hosted, bot) = on_each_forge("").remove(0);
    open_all(&hosted, &["touch one"]);
    hosted.author(&format!("git push -qf origin main:{}", hosted.pull_ref(1)));
    hosted.by(&bot, "queue 1 --land").run().exits(0);
    assert!(hosted.forge.is_open(1) && hosted.forge.comments(1)[0].contains("it lands nothing"));
}

#[test]
fn a_report_does_not_stand_in_for_a_parents_label() {
    let (hosted, bot) = on_each_forge("[queue]\nlabel = 'ready'").remove(0);
    open_all(&hosted, &["touch one", "git reset -q --hard pr1; touch two"]);
    hosted.forge.add_label(2, "ready");
    std::fs::write(hosted.path("report.json"), hosted.json("queue 2").exits(0).stdout).unwrap();
    hosted.by(&bot, "queue --land --report ../report.json").run().refuses("contains #1");
}
