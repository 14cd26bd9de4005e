//! Gitea's recipes under act, from which Gitea's own runner is derived, against the real Gitea.

use landgate_test_forges::{Access, TestForge};
use serde_json::json;

use super::act::{Act, pull_event};
use super::{
    POLICY, PULLS, assert_measured_without_token, assert_only_the_first_landed, assert_red,
};
use crate::support::OnGitea;

fn site() -> OnGitea {
    let site = OnGitea::new(POLICY);
    (1..).zip(PULLS).for_each(|(number, script)| site.open(number, script));
    [1, 2].into_iter().for_each(|number| site.gitea.add_label(number, "ready"));
    site
}

fn actions(site: &OnGitea, is_private: bool) -> Act<'_> {
    site.gitea.call(
        "PATCH",
        &format!("repos/{}", site.gitea.repo()),
        json!({"private": is_private}),
    );
    let mut act = Act::new(site, &site.gitea);
    act.is_private = is_private;
    act
}

#[test]
#[ignore = "needs act and Gitea: run cargo xtask gitea --runners"]
fn a_pull_requests_check_is_green_only_if_it_passes() {
    let site = site();
    let act = actions(&site, true);
    let check =
        |number| act.run("gitea/pull-request.yml", "pull_request", pull_event(&site, number));
    check(1).exits(0);
    assert_red(check(2), "tests: exited 1");
}

#[test]
#[ignore = "needs act and Gitea: run cargo xtask gitea --runners"]
fn one_job_lands_in_a_private_repository_and_is_green_with_a_hold() {
    let site = site();
    let bot = site.gitea.add_account("queue", Access::Write);
    let act = actions(&site, true).with_secret("LANDGATE_TOKEN", &bot.token);
    let ran = act.run("gitea/queue-sandbox.yml", "schedule", json!({})).exits(0);
    assert_only_the_first_landed(&site, &site.gitea, &ran);
}

#[test]
#[ignore = "needs act and Gitea: run cargo xtask gitea --runners"]
fn three_jobs_land_and_are_green_with_a_hold() {
    for is_private in [false, true] {
        let site = site();
        let bot = site.gitea.add_account("queue", Access::Write);
        let mut act = actions(&site, is_private).with_secret("LANDGATE_TOKEN", &bot.token);
        if is_private {
            let reader = site.gitea.add_account("reader", Access::Read);
            act = act.with_secret("LANDGATE_READ_TOKEN", &reader.token);
        }
        let ran = act.run("gitea/queue-no-sandbox.yml", "schedule", json!({})).exits(0);
        assert_only_the_first_landed(&site, &site.gitea, &ran);
        assert_measured_without_token(&site);
    }
}
