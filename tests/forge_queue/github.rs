//! What GitHub answers beyond what its description says.

use landgate_test_forges::{GitHubRules, Protection};
use serde_json::json;

use super::{BY_FORGE, LABEL, has_status, land, landed_files, says, team};
use crate::queue::suite_runs;
use crate::queue::watch::{WATCH, Watcher};
use crate::support::{Site, wait_until};

#[test]
fn a_refusal_that_passes_in_a_moment_is_waited_for() {
    let team = team(Site::GitHub, "squash", BY_FORGE);
    team.offer("touch one");
    // The second is worded as in https://github.com/akuity/kargo/issues/6397.
    team.fake().refuse_merge(1, "Pull Request is not mergeable");
    team.fake().refuse_merge(1, "Required status check \"landgate\" is expected.");
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));
}

#[test]
fn one_of_githubs_own_stacks_waits_alone_and_is_tried_again() {
    let team = team(Site::GitHub, "squash", BY_FORGE);
    team.offer("touch stacked");
    team.offer("touch other");
    team.fake().set_github_stack(&[1]);
    assert_eq!(land(&team).exits(0).each("state"), json!(["waits", "landed"]));
    says(&team, 1, &["Merging stacked PRs", "take it out of GitHub's stack"]);
    has_status(&team, 1, "pending: Waiting");

    let watcher = Watcher::of(&team, "watcher", team.run(WATCH));
    watcher.says("does not merge it for now");
    team.fake().set_github_stack(&[]);
    wait_until("it is merged", || team.page(1).state == "merged");
    watcher.stop();
}

#[test]
fn an_unknown_merge_state_does_not_cut_a_batch() {
    let team = team(Site::GitHub, "squash", &format!("{BY_FORGE}\nsteps = false"));
    team.protect(Protection { allows_push: true, ..Protection::default() });
    team.fake()
        .set_github_rules(GitHubRules { met: vec!["code_scanning"], ..GitHubRules::default() });
    team.fake().forget_merge_states_on_merge(3);
    team.offer("touch one");
    team.offer("touch two");
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed", "landed"]));
    assert_eq!(suite_runs(&team), 1);
}

#[test]
fn a_block_with_no_known_reason_is_not_bypassed() {
    // With the queue's own status required, the block shows only once that is green.
    for (queue, status) in [(LABEL, "build"), (BY_FORGE, "build"), (BY_FORGE, "landgate")] {
        let team = team(Site::GitHub, "squash", queue);
        team.protect(Protection {
            allows_push: true,
            statuses: vec![status],
            ..Protection::default()
        });
        team.fake()
            .set_github_rules(GitHubRules { has_hidden_rule: true, ..GitHubRules::default() });
        team.build(team.offer("touch one"), true);
        assert_eq!(land(&team).exits(0).each("state"), json!(["waits"]));
        assert_eq!(landed_files(&team), "");
        says(&team, 1, &["block", "merge box"]);
    }
}
