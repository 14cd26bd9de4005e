//! GitLab's recipes under gitlab-ci-local, against the fake.

use std::fs;

use landgate_test_forges::{Account, Fake, TestForge};
use serde_json::json;

use super::{
    assert_measured_without_token, assert_only_the_first_landed, assert_red, hosted, release,
};
use crate::recipes::RECIPES;
use crate::support::{Hosted, Ran};

const SCHEDULE: &[&str] = &["CI_PIPELINE_SOURCE=schedule", "LANDGATE_QUEUE=1"];

/// Opens the pull requests of a project whose pipeline includes the template and `recipe`, and has
/// the variables that the template asks for.
fn project(recipe: &str) -> (Hosted, Account) {
    let (hosted, bot) = hosted(Fake::gitlab());
    let (url, repo) = (hosted.forge.url(), hosted.forge.repo());
    let release = release(&hosted, &format!("--repo {repo}"));
    let variables = json!({
        "CI_SERVER_URL": url,
        "CI_PROJECT_URL": format!("{url}/{repo}"),
        "LANDGATE_URL": release.url,
        "LANDGATE_SHA256": release.sha256,
        "LANDGATE_EMAIL": "bot@example.invalid",
        "GITLAB_TOKEN": {"values": {"landgate": bot.token}},
    });
    fs::write(hosted.path("variables.yml"), variables.to_string()).unwrap();
    // The fake serves no git, so the project's address leads to the world's remote.
    let address = format!("{}/{repo}.git", url.replace("://", "://oauth2@"));
    hosted.sh(&format!(
        "git config url.$ROOT/remote.git.insteadOf {address}
         cp {RECIPES}/gitlab/{{template,{recipe}}}.yml .
         echo 'include: [local: template.yml, local: {recipe}.yml]' >.gitlab-ci.yml; save"
    ));
    (hosted, bot)
}

/// Runs a pipeline, in which each job has a copy of the clone to itself.
fn pipeline(hosted: &Hosted, variables: &[&str]) -> Ran {
    hosted.sh("rm -rf .gitlab-ci-local");
    let flags = "--force-shell-executor --shell-isolation --no-artifacts-to-source --no-color \
                 --variables-file $ROOT/variables.yml";
    let variables: String = variables.iter().map(|it| format!(" --variable {it}")).collect();
    hosted.binary("gitlab-ci-local", &format!("{flags}{variables}")).run()
}

#[test]
#[ignore = "needs gitlab-ci-local: run cargo xtask gitea --runners"]
fn either_queue_lands_on_its_own_schedule_and_is_green_with_a_hold() {
    for recipe in ["queue-sandbox", "queue-no-sandbox"] {
        let (hosted, _) = project(recipe);
        pipeline(&hosted, &["CI_PIPELINE_SOURCE=schedule"]).exits(0);
        assert_eq!(hosted.forge.page(1).state, "open");

        let ran = pipeline(&hosted, SCHEDULE).exits(0);
        assert_only_the_first_landed(&hosted, &hosted.forge, &ran);
        if recipe == "queue-no-sandbox" {
            assert_measured_without_token(&hosted);
        }
        // The next runs find only a conflict, and then nothing.
        hosted.push(2, "echo other >one");
        pipeline(&hosted, SCHEDULE).exits(0);
        hosted.forge.remove_label(2, "ready");
        pipeline(&hosted, SCHEDULE).exits(0);
    }
}

#[test]
#[ignore = "needs gitlab-ci-local: run cargo xtask gitea --runners"]
fn either_queue_is_red_if_the_base_fails_or_the_token_is_refused() {
    for (recipe, cause) in [
        ("queue-sandbox", "; the base fails already"),
        ("queue-no-sandbox", r#""reason": "exited 1""#),
    ] {
        let (hosted, _) = project(recipe);
        hosted.advance("touch bad");
        assert_red(pipeline(&hosted, SCHEDULE), cause);
        assert_red(
            pipeline(&hosted, &[SCHEDULE, &["GITLAB_TOKEN=expired"]].concat()),
            "is refused",
        );
    }
}

#[test]
#[ignore = "needs gitlab-ci-local: run cargo xtask gitea --runners"]
fn a_merge_requests_check_and_a_train_are_green_only_if_the_tree_passes() {
    let (hosted, _) = project("gitlab-ci");
    for (kind, job) in
        [("detached", "landgate:merge-request"), ("merge_train", "landgate:merge-train")]
    {
        let judge = |number: u64| {
            let fetch = format!(
                "git fetch -q origin {}; git rev-parse FETCH_HEAD",
                hosted.pull_ref(number)
            );
            pipeline(
                &hosted,
                &[
                    "CI_PIPELINE_SOURCE=merge_request_event",
                    "CI_PROJECT_ID=1",
                    "CI_MERGE_REQUEST_PROJECT_ID=1",
                    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main",
                    &format!("CI_MERGE_REQUEST_EVENT_TYPE={kind}"),
                    &format!("CI_MERGE_REQUEST_IID={number}"),
                    &format!("CI_COMMIT_SHA={}", hosted.sh(&fetch)),
                ],
            )
        };
        let log = judge(1).exits(0).transcript();
        assert!(log.contains(&format!("PASS  {job}")), "{log}");
        assert_red(judge(2), "tests: exited 1");
    }
}
