//! What the real Gitea does that its description does not say.

use landgate_test_forges::{Access, NewPull, Protection, TestForge};
use serde_json::{Value, json};

use super::{BY_FORGE, LABEL, land, landed_files, says, team};
use crate::support::{Site, Team, wait_until};

/// Makes a request about the repository, as the site's administrator.
fn call(team: &Team, method: &str, path: &str, body: Value) -> Value {
    team.gitea().call(method, &format!("repos/{}{path}", team.forge().repo()), body)
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn a_merge_that_waits_for_the_checks_is_not_set_off() {
    let team = team(Site::Gitea, "squash", BY_FORGE);
    team.protect(Protection { statuses: vec!["landgate"], ..Protection::default() });
    team.offer("touch one");
    wait_until("it can be merged", || {
        call(&team, "GET", "/pulls/1", Value::Null)["mergeable"] == true
    });
    let merge = format!("/pulls/1/merge?sudo={}", team.contributor().login);
    call(&team, "POST", &merge, json!({ "Do": "squash", "merge_when_checks_succeed": true }));
    assert_eq!(land(&team).exits(0).each("state"), json!(["waits"]));
    says(&team, 1, &["cancel the automatic merge"]);

    call(&team, "DELETE", &merge, Value::Null);
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));
    assert_eq!(team.on_main("log --format=%s").matches("#1").count(), 1);
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn a_message_that_is_too_long_lands_shortened_with_its_trailers() {
    let team = team(Site::Gitea, "squash", BY_FORGE);
    team.offer(
        "touch one; git add one; printf 'Très long.\\n\\n%.0s' {1..13000} | git commit -qF -",
    );
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));
    assert!(team.on_main("log -1 --format=%B").contains("[shortened]"));
    let head = team.on_main("log -1 --format='%(trailers:key=Landgate-Head,valueonly)'");
    assert_eq!(head, team.author("git rev-parse topic-1"));
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn the_merge_decides_whether_an_unanswered_request_for_a_review_blocks() {
    let team = team(Site::Gitea, "squash", BY_FORGE);
    team.protect(Protection { approvals: 1, ..Protection::default() });
    let owner = team.forge().add_account("second-owner", Access::Write);
    for (blocks, state) in [(false, "landed"), (true, "waits")] {
        let rule = json!({ "block_on_official_review_requests": blocks });
        call(&team, "PATCH", "/branch_protections/main", rule);
        let number = team.offer(&format!("touch {state}"));
        let path = format!("/pulls/{number}/requested_reviewers?sudo={}", team.contributor().login);
        call(&team, "POST", &path, json!({ "reviewers": [team.reviewer.login, owner.login] }));
        team.approve(number);
        assert_eq!(land(&team).exits(0).each("state"), json!([state]));
    }
    says(&team, 2, &["withdraw the requests"]);
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn a_dependency_binds_though_issues_are_off() {
    let team = team(Site::Gitea, "squash", BY_FORGE);
    team.offer("touch depends");
    team.offer("touch free");
    team.open("touch needed");
    let repo = team.forge().repo();
    let (owner, name) = repo.split_once('/').unwrap();
    call(
        &team,
        "POST",
        "/issues/1/dependencies",
        json!({ "index": 3, "owner": owner, "repo": name }),
    );
    call(&team, "PATCH", "", json!({ "has_issues": false }));
    land(&team).exits(0);
    assert_eq!(landed_files(&team), "free");
    says(&team, 1, &["it depends on", "which is open"]);
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn a_renamed_repository_is_followed() {
    let team = team(Site::Gitea, "squash", BY_FORGE);
    team.offer("touch one");
    call(&team, "PATCH", "", json!({ "name": "gadgets" }));
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));
    says(&team, 1, &["**Landed** as"]);
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn a_forks_lfs_file_is_fetched_from_the_fork_and_lands() {
    for queue in [LABEL, BY_FORGE] {
        let team = team(Site::Gitea, "squash", queue);
        let (gitea, author) = (team.gitea(), team.contributor());
        call(&team, "POST", &format!("/forks?sudo={}", author.login), json!({}));
        let fork =
            gitea.clone_url(author).replace(&gitea.repo(), &format!("{}/widgets", author.login));
        let head = team.author(&format!(
            "git lfs install --local >/dev/null; git checkout -qb big; git lfs track '*.bin' >/dev/null
             echo {0} >big.bin; save; git remote add fork {fork}; git push -q fork big >&2; git rev-parse HEAD",
            author.login
        ));
        gitea.open_pull_from(author, &format!("{}:big", author.login), NewPull::default());
        gitea.add_label(1, "ready");
        wait_until("it has a ref", || {
            team.sh("git ls-remote origin refs/pull/1/head").starts_with(&head)
        });
        assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));
        let read = "git clone -q $(git remote get-url origin) ../fresh; cd ../fresh
                    git lfs install --local >/dev/null; git lfs pull >&2; cat big.bin";
        assert_eq!(team.sh(read), author.login);
    }
}
