//! Which branches go after a landing, which pull requests follow it, and which are another queue's.

use landgate_test_forges::{GitHubRules, NewPull, Protection};

use super::{BY_FORGE, land, landed_files, team};
use crate::support::{Site, Team};

fn deleting(site: Site) -> Team {
    team(site, "squash", &format!("{BY_FORGE}\ndelete_branches = true"))
}

fn against(base: &str) -> NewPull<'_> {
    NewPull { base, ..NewPull::default() }
}

fn offer_a_stack(team: &Team) {
    team.offer("touch parent");
    team.open_from("topic-1", against("topic-1"), "touch child");
    team.forge().add_label(2, "ready");
}

/// Opens twenty drafts, which are then the pull requests that were last updated.
fn crowd(team: &Team) {
    for _ in 0..20 {
        let draft = NewPull { draft: true, ..NewPull::default() };
        let number = team.forge().open_pull(team.contributor(), draft).number;
        team.forge().add_label(number, "noise");
    }
}

#[test]
fn a_branch_stays_for_an_old_pull_request_to_another_base() {
    for site in [Site::GitHub, Site::GitLab] {
        let team = deleting(site);
        team.offer("touch shared-fix");
        team.offer("touch other");
        let backport = team.forge().open_pull(team.contributor(), against("release")).number;
        team.fake().set_branch(backport, "topic-1");
        crowd(&team);
        land(&team).exits(0);
        assert_eq!(landed_files(&team), "other shared-fix");
        assert!(team.has_branch("topic-1") && !team.has_branch("topic-2"));
    }
}

#[test]
fn a_child_follows_a_rebase_that_twenty_newer_pull_requests_hide() {
    for site in [Site::GitHub, Site::GitLab] {
        let team = team(site, "rebase", BY_FORGE);
        // A GitLab project has one method of merging.
        team.protect(Protection { forbidden_methods: vec!["merge"], ..Protection::default() });
        offer_a_stack(&team);
        super::batches::after_the_first_merge(&team, "kill -KILL $PPID");
        assert_eq!(land(&team).code, None);
        assert_eq!([team.page(1).state, &team.page(2).base], ["merged", "topic-1"]);
        crowd(&team);
        team.sh("rm -r ../state");
        land(&team).exits(0);
        assert_eq!(team.page(2).base, "main");
    }
}

#[test]
fn a_ruleset_on_all_branches_makes_no_branch_long_lived() {
    for (rule, stays) in [("non_fast_forward", false), ("deletion", true)] {
        let team = deleting(Site::GitHub);
        team.fake().set_github_rules(GitHubRules {
            on_all_branches: vec![rule],
            ..GitHubRules::default()
        });
        offer_a_stack(&team);
        land(&team).exits(0);
        assert_eq!(landed_files(&team), "child parent");
        assert_eq!(team.has_branch("topic-1"), stays);
    }
}

#[test]
fn a_ruleset_that_spares_some_branches_makes_the_others_long_lived() {
    let team = deleting(Site::GitHub);
    team.fake().set_github_rules(GitHubRules {
        on_all_branches: vec!["non_fast_forward"],
        spares_features: true,
        ..GitHubRules::default()
    });
    offer_a_stack(&team);
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "parent");
    assert!(team.has_branch("topic-1"));
}

#[test]
fn github_may_delete_the_head_branch_by_itself() {
    let team = deleting(Site::GitHub);
    team.fake()
        .set_github_rules(GitHubRules { deletes_head_branches: true, ..GitHubRules::default() });
    offer_a_stack(&team);
    let ran = land(&team).exits(0);
    assert_eq!(landed_files(&team), "child parent");
    assert!(!ran.stdout.contains("not deleted"), "{}", ran.stdout);
}

/// #1 is from `from` to `into`, and lacks the label. #2 is against `from`, whose queue holds it back.
fn with_a_merge_between_bases(from: &str, into: &str) -> Team {
    let team = team(Site::GitHub, "merge", BY_FORGE);
    team.author("git push -q origin main:refs/heads/release");
    team.open_from("main", against(into), "touch merged");
    team.fake().set_branch(1, from);
    team.open_from("main", against(from), "touch bad");
    team.forge().add_label(2, "ready");
    team.run(&format!("queue --land --base origin/{from}")).run().exits(1);
    team
}

#[test]
fn a_merge_between_two_bases_makes_no_stack_of_the_others_pull_requests() {
    for (from, into) in [("release", "main"), ("main", "release")] {
        let team = with_a_merge_between_bases(from, into);
        team.forge().protect(Protection::default());
        team.fake().protect_too("release");
        let (before, seen) = (team.page(2), team.fake().requests().len());
        team.run(&format!("queue --land --base origin/{into}")).run().exits(0);
        assert_eq!(team.page(2), before);
        let requests = team.fake().requests().split_off(seen);
        assert!(requests.iter().all(|it| !it.url.path().contains("/statuses/")));
    }
}

#[test]
fn a_queue_never_writes_over_the_comment_of_another() {
    // Nothing protects `release`, so the queue for `main` takes it for a topic.
    let team = with_a_merge_between_bases("release", "main");
    let held = team.page(2).comments;
    land(&team).exits(0);
    let comments = team.page(2).comments;
    assert_eq!(comments[..1], held);

    team.sh("rm -r ../state ../runs");
    team.run("queue --land --base origin/release").run().exits(1);
    assert_eq!(team.page(2).comments, comments);
    assert!(!team.path("runs").exists(), "the hold is read back");
}
