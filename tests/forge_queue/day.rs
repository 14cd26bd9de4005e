//! Six labelled pull requests against a branch to which nobody may push.

use landgate_test_forges::NewPull;
use serde_json::json;

use super::{BY_FORGE, has_status, land, landed_files, says, team, usual_protection};
use crate::queue::suite_runs;
use crate::support::{Site, on_every_forge};

on_every_forge!(
    by_merge,
    by_squash,
    by_rebase,
    a_child_is_retargeted_and_the_branches_go,
    a_child_does_not_bring_what_was_taken_out_of_its_parent
);

fn by_merge(site: Site) {
    play(site, "merge");
}

fn by_squash(site: Site) {
    play(site, "squash");
}

fn by_rebase(site: Site) {
    play(site, "rebase");
}

fn play(site: Site, method: &str) {
    let team = team(site, method, BY_FORGE);
    let mut protection = usual_protection();
    // A GitLab project has one method of merging.
    if (site, method) == (Site::GitLab, "rebase") {
        protection.forbidden_methods = vec!["merge"];
    }
    team.protect(protection);
    team.open("touch left");
    team.open_from("topic-1", NewPull::default(), "touch stacked");
    for script in ["touch unapproved", "touch red", "touch right", "touch approved"] {
        team.open(script);
    }
    [1, 2, 4, 5, 6].into_iter().for_each(|number| team.approve(number));
    team.push(6, "touch unseen");
    for number in 1..=6 {
        team.build(number, number != 4);
        team.forge().add_label(number, "ready");
    }

    let ran = land(&team);
    let report = ran.report();
    let state = |number: u64| {
        let changes = report["changes"].as_array().unwrap();
        changes.iter().find(|it| it["id"] == *number.to_string()).unwrap()["state"].clone()
    };
    assert_eq!(
        json!((1..=6).map(state).collect::<Vec<_>>()),
        json!(["landed", "landed", "waits", "waits", "held", "waits"]),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    ran.exits(1);
    assert_eq!(landed_files(&team), "left stacked");
    assert_eq!(team.on_main("log -1 --format=%T"), report["tree"]);
    let pages = || Vec::from_iter((1..=6).map(|number| team.page(number)));
    let states = Vec::from_iter(pages().into_iter().map(|page| page.state));
    assert_eq!(states, ["merged", "merged", "open", "open", "open", "open"]);

    says(&team, 2, &["**Landed** as", &team.on_main("rev-parse")]);
    has_status(&team, 2, "success: Landed as");
    for number in [3, 6] {
        says(&team, number, &["it has 0 of 1 approvals", "What to do: ask for a review"]);
        has_status(&team, number, "pending: Waiting: it has 0 of 1 approvals");
    }
    says(&team, 4, &["is not green", "What to do: push a fix"]);
    has_status(&team, 4, "pending: Waiting: its required check `build`");
    let first = if site == Site::GitLab { "!1" } else { "#1" };
    says(
        &team,
        5,
        &[&format!("fails together with {first}"), "tests: exited 1", "`/landgate retry`"],
    );
    has_status(&team, 5, "failure: Held back: it fails together with #1");

    // The next run, from cron on a new machine, tests nothing and writes nothing.
    let (before, runs) = (pages(), suite_runs(&team));
    let requests = (site != Site::Gitea).then(|| team.fake().requests().len());
    team.sh("rm -r ../state");
    land(&team).exits(1);
    assert_eq!((pages(), suite_runs(&team)), (before, runs));
    for request in requests.iter().flat_map(|&seen| team.fake().requests().split_off(seen)) {
        assert!(
            request.method == "GET" || request.url.path().ends_with("graphql"),
            "{}",
            request.url
        );
    }
}

fn a_child_is_retargeted_and_the_branches_go(site: Site) {
    let team = team(site, "squash", &format!("{BY_FORGE}\ndelete_branches = true"));
    team.protect(usual_protection());
    team.open("touch parent");
    team.open_from("topic-1", NewPull { base: "topic-1", ..NewPull::default() }, "touch child");
    team.open_from("topic-2", NewPull { base: "topic-2", ..NewPull::default() }, "touch unready");
    for number in [1, 2] {
        team.approve(number);
        team.forge().add_label(number, "ready");
    }
    team.build(2, true);
    land(&team).exits(0);
    says(&team, 2, &["it is against `topic-1`", "the queue retargets"]);
    assert!(team.has_branch("topic-1") && team.has_branch("topic-2"));

    team.build(1, true);
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "child parent");
    let (child, last) = (team.page(2), team.page(3));
    assert_eq!(
        [child.state, &child.base, last.state, &last.base],
        ["merged", "main", "open", "main"]
    );
    assert!(
        !team.has_branch("topic-1") && !team.has_branch("topic-2") && team.has_branch("topic-3")
    );
    assert!(last.comments.is_empty() && last.statuses.is_empty(), "it never asked");
}

fn a_child_does_not_bring_what_was_taken_out_of_its_parent(site: Site) {
    let team = team(site, "squash", &format!("{BY_FORGE}\ndelete_branches = true"));
    team.offer("touch parent rejected");
    team.open_from("topic-1", NewPull { base: "topic-1", ..NewPull::default() }, "touch child");
    team.forge().add_label(2, "ready");
    team.push(1, "rm rejected");
    assert!(land(&team).exits(0).stdout.contains("#2 was not retargeted"));
    assert_eq!((landed_files(&team).as_str(), team.page(2).base.as_str()), ("parent", "topic-1"));
    says(&team, 2, &["rebase its own commits onto the base"]);
    assert!(team.has_branch("topic-1"));
}

#[test]
fn a_child_follows_a_parent_that_was_merged_by_hand() {
    let team = team(Site::GitHub, "merge", BY_FORGE);
    team.open("touch parent");
    team.open_from("topic-1", NewPull { base: "topic-1", ..NewPull::default() }, "touch child");
    team.forge().add_label(2, "ready");
    team.forge().merge_by_hand(1);
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "child parent");
}
