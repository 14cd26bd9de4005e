//! GitHub's recipes under act, against the fake.

use landgate_test_forges::{Fake, TestForge};
use serde_json::{Value, json};

use super::act::{Act, pull_event};
use super::{assert_measured_without_token, assert_only_the_first_landed, assert_red, hosted};

const ONE_JOB: &str = "github/queue-sandbox.yml";
const THREE_JOBS: &str = "github/queue-no-sandbox.yml";

fn after_wake(conclusion: &str) -> Value {
    json!({"workflow_run": {"name": "landgate wake", "conclusion": conclusion}})
}

#[test]
#[ignore = "needs act: run cargo xtask gitea --runners"]
fn the_label_or_an_approval_wakes_the_queue_and_nothing_else_does() {
    let (hosted, _) = hosted(Fake::github());
    let act = Act::new(&hosted, &hosted.forge);
    for (event, label, review, wakes) in [
        ("pull_request_target", "ready", None, true),
        ("pull_request_target", "question", None, false),
        ("pull_request_review", "question", Some("approved"), true),
        ("pull_request_review", "question", Some("commented"), false),
    ] {
        let mut payload = pull_event(&hosted, 1);
        payload["pull_request"]["labels"] = json!([{"name": label}]);
        review.into_iter().for_each(|state| payload["review"] = json!({"state": state}));
        let log = act.run("github/queue-wake.yml", event, payload).exits(0).transcript();
        assert_eq!(log.contains("Job succeeded"), wakes, "{event} {label} {review:?}\n{log}");
    }
}

#[test]
#[ignore = "needs act: run cargo xtask gitea --runners"]
fn either_queue_lands_once_it_is_woken_and_is_green_with_a_hold() {
    for recipe in [ONE_JOB, THREE_JOBS] {
        let (hosted, bot) = hosted(Fake::github());
        let act = Act::new(&hosted, &hosted.forge).with_secret("LANDGATE_TOKEN", &bot.token);
        act.run(recipe, "workflow_run", after_wake("skipped")).exits(0);
        assert_eq!(hosted.forge.page(1).state, "open");

        let ran = act.run(recipe, "workflow_run", after_wake("success")).exits(0);
        assert_only_the_first_landed(&hosted, &hosted.forge, &ran);
        if recipe == THREE_JOBS {
            assert_measured_without_token(&hosted);
        }
        // The next runs find only the hold, then only a conflict, and then nothing.
        act.run(recipe, "schedule", json!({})).exits(0);
        hosted.push(2, "echo other >one");
        act.run(recipe, "schedule", json!({})).exits(0);
        hosted.forge.remove_label(2, "ready");
        act.run(recipe, "workflow_dispatch", json!({})).exits(0);
    }
}

#[test]
#[ignore = "needs act: run cargo xtask gitea --runners"]
fn either_queue_is_red_if_the_base_fails_or_the_token_is_refused() {
    for (recipe, cause) in [(ONE_JOB, "the base fails"), (THREE_JOBS, r#""reason": "exited 1""#)] {
        let (hosted, bot) = hosted(Fake::github());
        hosted.advance("touch bad");
        let act = Act::new(&hosted, &hosted.forge).with_secret("LANDGATE_TOKEN", &bot.token);
        assert_red(act.run(recipe, "schedule", json!({})), cause);
        let act = act.with_secret("LANDGATE_TOKEN", "expired");
        assert_red(act.run(recipe, "schedule", json!({})), "is refused");
    }
}

#[test]
#[ignore = "needs act: run cargo xtask gitea --runners"]
fn the_queue_lands_with_the_token_that_it_mints_for_an_app() {
    let (hosted, bot) = hosted(Fake::github());
    let act = Act::new(&hosted, &hosted.forge)
        .with_variable("LANDGATE_APP_ID", "7")
        .with_secret("LANDGATE_APP_KEY", &format!("7:{}", bot.token));
    let ran = act.run(ONE_JOB, "schedule", json!({})).exits(0);
    assert_only_the_first_landed(&hosted, &hosted.forge, &ran);
}

#[test]
#[ignore = "needs act: run cargo xtask gitea --runners"]
fn the_vote_in_the_sandbox_approves_only_what_passes() {
    let (hosted, bot) = hosted(Fake::github());
    let act = Act::new(&hosted, &hosted.forge).with_secret("LANDGATE_TOKEN", &bot.token);
    for (number, code) in [(1, 0), (2, 1)] {
        let payload = pull_event(&hosted, number);
        act.run("github/vote-sandbox.yml", "pull_request_target", payload).exits(code);
        hosted.by(&bot, &format!("votes {number}")).run().exits(code);
    }
}

#[test]
#[ignore = "needs act: run cargo xtask gitea --runners"]
fn a_pull_requests_check_hands_its_report_to_the_vote() {
    let (hosted, bot) = hosted(Fake::github());
    let act = Act::new(&hosted, &hosted.forge);
    let check =
        |number| act.run("github/pull-request.yml", "pull_request", pull_event(&hosted, number));
    check(1).exits(0);
    assert_red(check(2), "tests: exited 1");

    let head = hosted.author("git rev-parse pr1");
    let run =
        json!({"id": "1", "event": "pull_request", "conclusion": "success", "head_sha": head});
    let act = act.with_secret("LANDGATE_TOKEN", &bot.token);
    act.run("github/vote-no-sandbox.yml", "workflow_run", json!({"workflow_run": run})).exits(0);
    hosted.by(&bot, "votes 1").run().exits(0);
}

#[test]
#[ignore = "needs act: run cargo xtask gitea --runners"]
fn a_merge_group_is_green_only_if_its_tree_passes() {
    let (hosted, _) = hosted(Fake::github());
    let act = Act::new(&hosted, &hosted.forge);
    let judge = |branch: &str| {
        let head = hosted.author(&format!(
            "git push -qf origin {branch}:refs/heads/group; git rev-parse {branch}"
        ));
        let group = json!({"head_sha": head, "base_ref": "refs/heads/main"});
        act.run("github/merge-group.yml", "merge_group", json!({"merge_group": group}))
    };
    judge("pr1").exits(0);
    assert_red(judge("pr2"), "tests: exited 1");
}
