//! The forge's own rules, the Approve button, and what `doctor` says of them.

use landgate_test_forges::{Access, Fault, NewPull, Protection, TestForge};
use serde_json::json;

use super::{BY_FORGE, LABEL, has_status, land, landed_files, says, team, usual_protection};
use crate::support::{Site, Team, on_every_forge};

on_every_forge!(
    an_account_that_may_push_does_not_go_past_the_rules,
    a_push_to_a_closed_branch_names_the_other_way,
    the_approve_button_admits,
    the_queues_own_status_can_be_required,
    doctor_knows_a_forbidden_method_and_admits_what_it_cannot_tell,
    an_urgent_label_lands_during_a_pause_whatever_its_case,
);

/// What `doctor` says of landing, as `health: message; remedy` on each line.
fn diagnosis(team: &Team, code: i32) -> String {
    let report = team.run("doctor --json").run().exits(code).report();
    let all = report["doctor"].as_array().unwrap().iter().filter(|it| it["part"] == "landing");
    all.map(|it| format!("{}: {}; {}\n", it["health"], it["message"], it["remedy"])).collect()
}

fn an_account_that_may_push_does_not_go_past_the_rules(site: Site) {
    let team = team(site, "merge", LABEL);
    team.protect(Protection { allows_push: true, needs_up_to_date: true, ..usual_protection() });
    for script in ["touch unapproved", "touch stale", "touch red", "touch unbuilt", "touch good"] {
        team.offer(script);
    }
    (2..=5).for_each(|number| team.approve(number));
    team.push(2, "touch unseen");
    [1, 2, 3, 5].into_iter().for_each(|number| team.build(number, number != 3));
    team.advance("touch newer");

    let ran = land(&team).exits(0);
    assert_eq!(ran.each("state"), json!(["waits", "waits", "waits", "waits", "landed"]));
    assert_eq!(landed_files(&team), "good newer");

    team.author("git checkout -q -b bare main; touch bare; save; git push -q origin bare");
    let named = team.run("queue --land --json 1 origin/bare").run().exits(0);
    assert_eq!(
        named.each("reason"),
        json!(["it has 0 of 1 approvals", "only a pull request can land on this base"])
    );
}

fn a_push_to_a_closed_branch_names_the_other_way(site: Site) {
    let team = team(site, "merge", LABEL);
    team.protect(Protection::default());
    team.offer("touch one");
    let said = team.run("doctor").run().stdout;
    assert!(said.contains("land = \"forge\""), "{said}");

    team.run("queue --land").run().refuses("land = \"forge\"");
    assert_eq!(landed_files(&team), "");
    has_status(&team, 1, "pending");
    assert!(
        site == Site::GitLab || team.page(1).statuses.iter().any(|it| it.starts_with("success"))
    );
}

fn the_approve_button_admits(site: Site) {
    let team = team(site, "squash", "[queue]\napprovals = 1");
    for script in
        ["touch approved", "touch voted", "touch outsider", "touch rebased", "touch pushed"]
    {
        team.open(script);
    }
    team.run("vote 2").run().exits(0);
    team.forge().approve(3, &team.forge().add_account("reader", Access::Read));
    [1, 4, 5].into_iter().for_each(|number| team.approve(number));
    // The remote keeps a head that was pushed over, but a plain git server does not hand it out.
    team.run("queue").run().exits(0);
    team.advance("touch newer");
    team.push(4, "git rebase -q main");
    team.push(5, "touch unseen");

    let ran = land(&team).exits(0);
    assert_eq!(ran.each("state"), json!(["landed", "waits", "waits", "landed", "waits"]));
    assert_eq!(landed_files(&team), "approved newer rebased");
    assert!(team.page(3).statuses.is_empty());
}

fn the_queues_own_status_can_be_required(site: Site) {
    let team = team(site, "merge", BY_FORGE);
    team.protect(Protection { statuses: vec!["build", "landgate"], ..Protection::default() });
    team.build(team.offer("touch one"), true);
    land(&team).exits(0);
    assert_eq!(team.page(1).state, "merged");
}

fn doctor_knows_a_forbidden_method_and_admits_what_it_cannot_tell(site: Site) {
    let fit = team(site, "merge", BY_FORGE);
    fit.protect(Protection {
        needs_up_to_date: true,
        needs_signed_commits: true,
        ..usual_protection()
    });
    let said = diagnosis(&fit, 0);
    assert!(
        said.contains("needs 1 approval") && said.contains("can land by the forge's merge"),
        "{said}"
    );
    assert!(said.contains("up to date") && said.contains("signed commits"), "{said}");

    let unfit = team(site, "squash", BY_FORGE);
    unfit.protect(Protection { forbidden_methods: vec!["squash"], ..Protection::default() });
    let said = diagnosis(&unfit, 1);
    assert!(
        said.contains("does not allow the method `squash`") && said.contains("cannot land"),
        "{said}"
    );
    unfit.offer("touch one");
    unfit.run("queue --land").run().refuses("does not allow the method `squash`");
    assert!(!unfit.path("runs").exists(), "it is refused before the suite");
}

fn an_urgent_label_lands_during_a_pause_whatever_its_case(site: Site) {
    let team = team(site, "merge", &format!("{BY_FORGE}\nurgent = 'hotfix'"));
    for script in ["touch usual", "touch urgent"] {
        team.forge().add_label(team.open(script), "Ready");
    }
    team.forge().add_label(2, "HotFix");
    team.run("queue --pause 'release day'").run().exits(0);
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "urgent");
    says(&team, 1, &["the queue is paused: release day"]);
}

#[test]
fn doctor_finds_a_token_that_cannot_read_comments() {
    let team = team(Site::GitHub, "squash", LABEL);
    team.offer("touch one");
    team.run("doctor").run().exits(0);
    team.fake().fail_next("GET", "/comments", Fault::Status(403));
    let said = team.run("doctor").run().exits(1).stdout;
    assert!(said.contains("/issues/1/comments"), "{said}");
}

#[test]
fn doctor_finds_that_git_has_no_identity_for_a_push() {
    let team = team(Site::GitHub, "merge", LABEL);
    assert!(diagnosis(&team, 0).contains("can land by a push"));
    team.sh("git config --unset user.email; git config user.useConfigOnly true");
    let said = diagnosis(&team, 1);
    assert!(said.contains("cannot land by a push") && said.contains("no identity"), "{said}");
}

#[test]
fn doctor_points_out_that_the_forge_counts_a_vote() {
    let team = team(Site::GitHub, "merge", &format!("[votes]\nmin = 1\n{BY_FORGE}"));
    assert!(!diagnosis(&team, 0).contains("counts a landgate vote"));
    team.protect(usual_protection());
    assert!(diagnosis(&team, 0).contains("counts a landgate vote"));
}

#[test]
fn a_rebase_that_would_lose_the_edits_of_a_merge_commit_is_held_back() {
    let team = team(Site::GitHub, "rebase", LABEL);
    team.offer("touch one");
    team.advance("touch newer");
    team.push(1, "git merge -q --no-commit --no-ff main; touch smuggled");
    let ran = land(&team).exits(0);
    assert_eq!(
        (ran.each("state"), ran.each("conflicts")),
        (json!(["held"]), json!([["smuggled"]]))
    );
    says(&team, 1, &["would lose", "smuggled"]);
    assert_eq!(landed_files(&team), "newer");
}

#[test]
fn a_push_that_may_not_edit_a_workflow_holds_back_only_that_pull_request() {
    let team = team(Site::GitHub, "merge", LABEL);
    let hook = "git diff --quiet $old $new -- .github || {
        echo 'refusing to allow a Personal Access Token to create or update workflow'; exit 1; }";
    team.offer("mkdir -p .github/workflows; touch .github/workflows/ci.yml");
    team.offer("touch other");
    crate::queue::holds::install_hook(&team, hook);
    assert_eq!(land(&team).exits(1).each("state"), json!(["held", "landed"]));
    says(&team, 1, &["to create or update workflow", "the Workflows permission"]);
}

#[test]
fn after_a_revert_a_note_says_that_only_the_new_commit_lands() {
    for (method, revert) in [("merge", "-m 1 HEAD"), ("rebase", "HEAD")] {
        let team = team(Site::GitHub, method, "");
        team.open("touch old");
        team.advance("touch newer");
        let land = || team.json("queue 1 --land").exits(0).report()["notes"].to_string();
        land();
        team.push(1, "touch second");
        assert!(!team.json("queue 1").exits(0).stdout.contains("reverted"));
        team.advance(&format!("git pull -q origin main; git revert -n {revert}"));
        let notes = land();
        assert!(
            notes.contains("only its new commits land") && notes.contains("reverts the revert"),
            "{notes}"
        );
        assert_eq!(landed_files(&team), "newer second");
    }
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn gitea_without_a_signing_key_is_nobodys_fault() {
    let team = team(Site::Gitea, "merge", BY_FORGE);
    team.protect(Protection { needs_signed_commits: true, ..Protection::default() });
    team.offer("touch one");
    team.run("queue --land").run().refuses("wont sign");
    has_status(&team, 1, "pending");
}

/// Just after any push, an approval looks as it does for good after this one.
#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn gitea_counts_no_approval_of_another_head_that_it_has_not_marked_as_stale() {
    let team = team(Site::Gitea, "merge", BY_FORGE);
    team.protect(Protection { statuses: vec![], ..usual_protection() });
    team.approve(team.offer("touch one"));
    team.push(1, "git commit -q --amend -m reworded");
    let reviews = format!("repos/{}/pulls/1/reviews", team.forge().repo());
    assert_eq!(team.gitea().call("GET", &reviews, json!(null))[0]["stale"], false);
    assert_eq!(
        land(&team).exits(0).each("reason"),
        json!(["it has 0 of 1 approvals of its present head"])
    );
    says(&team, 1, &["even if the diff is the same"]);
    team.approve(1);
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn gitea_closes_the_issue_that_a_squashed_description_fixes() {
    let team = team(Site::Gitea, "squash", LABEL);
    team.open_from("main", NewPull { description: "Fixes #2", ..NewPull::default() }, "touch one");
    team.forge().add_label(1, "ready");
    let (gitea, issues) = (team.gitea(), format!("repos/{}/issues", team.forge().repo()));
    assert_eq!(gitea.call("POST", &issues, json!({ "title": "A bug" }))["state"], "open");
    land(&team).exits(0);
    let state = || gitea.call("GET", &format!("{issues}/2"), json!(null))["state"].clone();
    crate::support::wait_until("the issue is closed", || state() == "closed");
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn gitea_holds_to_patterns_dependencies_and_requests_for_a_review() {
    let team = team(Site::Gitea, "merge", LABEL);
    team.protect(Protection { statuses: vec!["bu*"], allows_push: true, ..Protection::default() });
    let (gitea, repo) = (team.gitea(), team.forge().repo());
    for script in ["touch red", "touch depends", "touch asked", "touch good"] {
        team.build(team.offer(script), true);
    }
    gitea.add_status(&team.author("git rev-parse topic-1"), "bundle", "failure");
    let (owner, name) = repo.split_once('/').unwrap();
    gitea.call(
        "POST",
        &format!("repos/{repo}/issues/2/dependencies"),
        json!({ "index": 1, "owner": owner, "repo": name }),
    );
    let reviewers = json!({ "reviewers": [team.reviewer.login] });
    gitea.call(
        "POST",
        &format!("repos/{repo}/pulls/3/requested_reviewers?sudo={}", team.contributor().login),
        reviewers,
    );
    assert_eq!(
        land(&team).exits(0).each("reason"),
        json!([
            "its required check `bundle` is not green",
            "it depends on #1, which is open",
            "a review that was asked for has not been given",
            null
        ])
    );
}

#[test]
fn doctor_finds_a_protection_that_requires_another_queues_status() {
    let team = team(Site::GitHub, "squash", BY_FORGE);
    team.author("git push -q origin main:refs/heads/release");
    team.fake().protect_too("release");
    for (required, fits, unfit, right) in [
        ("landgate", "main", "release", "landgate/release"),
        ("landgate/release", "release", "main", "landgate"),
    ] {
        team.protect(Protection { statuses: vec![required], ..Protection::default() });
        let doctor = |base: &str| team.run(&format!("doctor --base origin/{base}")).run();
        doctor(fits).exits(0);
        let said = doctor(unfit).exits(1).stdout;
        assert!(said.contains(&format!("requires the status `{required}`")), "{said}");
        assert!(said.contains(&format!("require `{right}` in its place")), "{said}");
    }
}
