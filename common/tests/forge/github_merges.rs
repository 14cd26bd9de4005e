//! Merging on GitHub, and the other requests of a queue that lands there.

use landgate_common::Result;
use landgate_common::model::{CheckState, MergeObstacle, MergeReply, Method, QueueStatus};
use landgate_test_forges::{
    Access, Fake, Fault, GitHubRules, Head, NewPull, Protection, TestForge,
};
use serde_json::{Value, json};

use crate::{Scene, fall_behind};

fn merge(scene: &Scene<'_>, number: u64, method: Method) -> Result<MergeReply> {
    let forge = scene.forge();
    forge.merge(&forge.pull(number).unwrap(), method, "Add a door (#1)\n\nIt opens.\n\nA: b\n")
}

fn merge_requests(fake: &Fake) -> Vec<Value> {
    fake.requests().into_iter().filter(|it| it.method == "PUT").map(|it| it.body).collect()
}

fn set_status(scene: &Scene<'_>, state: CheckState, description: &str) -> Result<()> {
    let (forge, status) =
        (scene.forge(), QueueStatus { state, description: description.into(), url: None });
    forge.set_status(&forge.pull(scene.number).unwrap(), "landgate", &status)
}

#[test]
fn a_merge_pins_the_head_and_gives_the_title_and_the_body() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    let second = fake.open_pull(&scene.author, NewPull::default());
    assert_eq!(merge(&scene, 1, Method::Squash), Ok(MergeReply::Merged));
    assert_eq!(merge(&scene, 2, Method::Rebase), Ok(MergeReply::Merged));
    let squash = json!({
        "sha": scene.head, "merge_method": "squash",
        "commit_title": "Add a door (#1)", "commit_message": "It opens.\n\nA: b",
    });
    let rebase = json!({ "sha": second.head, "merge_method": "rebase" });
    assert_eq!(merge_requests(&fake), [squash, rebase]);
    assert_eq!(fake.page(1).state, "merged");
}

#[test]
fn a_pull_request_that_was_pushed_to_or_retargeted_is_not_merged() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    let forge = scene.forge();
    let pull = forge.pull(1).unwrap();
    forge.retarget(1, "release").unwrap();
    assert_eq!((&*fake.page(1).base, fake.page(1).state), ("release", "open"));
    assert!(matches!(forge.merge(&pull, Method::Merge, "A"), Ok(MergeReply::Refused { .. })));
    fake.set_head(1, Head::Fixed("f".repeat(40)));
    assert_eq!(forge.merge(&pull, Method::Merge, "A"), Ok(MergeReply::HeadMoved));
    assert_eq!(fake.page(1).state, "open");
}

#[test]
fn a_merge_waits_for_github_and_survives_a_lost_answer() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    fake.delay_github_merge_state(2);
    fake.refuse_merge(1, "Base branch was modified. Review and try the merge again.");
    assert_eq!(merge(&scene, 1, Method::Merge), Ok(MergeReply::Merged));
    let reads = fake.requests().into_iter().take_while(|it| it.method != "PUT");
    assert_eq!(reads.filter(|it| it.url.path().ends_with("/pulls/1")).count(), 3);

    fake.open_pull(&scene.author, NewPull::default());
    fake.fail_next("PUT", "/merge", Fault::LostAnswer);
    assert_eq!(merge(&scene, 2, Method::Merge), Ok(MergeReply::Merged));
}

#[test]
fn a_required_landgate_status_is_enforced_and_written_only_when_it_changes() {
    let fake = Fake::github();
    fake.protect(Protection { statuses: vec!["landgate"], ..Protection::default() });
    let scene = Scene::on(&fake);
    (0..2).for_each(|_| set_status(&scene, CheckState::Pending, "waits for 🚀 ci").unwrap());
    let Ok(MergeReply::NotNow { message, .. }) = merge(&scene, 1, Method::Merge) else { panic!() };
    assert_eq!(message, "Required status check \"landgate\" is expected.");
    set_status(&scene, CheckState::Success, "landing").unwrap();
    assert_eq!(merge(&scene, 1, Method::Merge), Ok(MergeReply::Merged));
    assert_eq!(fake.page(1).statuses, ["pending: waits for ? ci", "success: landing"]);
}

#[test]
fn a_branch_that_must_be_up_to_date_is_not_merged_even_by_an_account_that_could() {
    for (is_classic, access) in
        [(false, Access::Admin), (true, Access::Admin), (true, Access::Write)]
    {
        let (fake, bare) = (Fake::github(), tempfile::tempdir().unwrap());
        let scene = Scene::on(&fake);
        fall_behind(bare.path(), "pull/1/head");
        fake.set_head(1, Head::Live(bare.path().into()));
        let statuses = vec!["landgate"];
        fake.protect(Protection { statuses, needs_up_to_date: true, ..Protection::default() });
        fake.set_github_rules(GitHubRules { is_classic, ..GitHubRules::default() });
        let forge = scene.forge_with(&fake.add_account("lander", access).token);
        let pull = forge.pull(1).unwrap();
        // A writer cannot read this setting of a classic rule, and learns of it from the merge.
        let known = Vec::from_iter((access == Access::Admin).then_some(MergeObstacle::IsBehind));
        assert_eq!(forge.obstacles(&pull), Ok(known));
        set_status(&scene, CheckState::Success, "landing").unwrap();
        assert_eq!(forge.merge(&pull, Method::Merge, "A"), Ok(MergeReply::IsBehind));
    }
}

#[test]
fn a_forbidden_method_or_a_missing_right_is_an_error() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    let remedy = |method| merge(&scene, 1, method).unwrap_err().remedy;
    fake.refuse_merge(1, "Squash merges are not allowed on this repository.");
    assert!(remedy(Method::Squash).contains("`[merge] method`"));
    let forbidden_methods = vec!["rebase"];
    fake.protect(Protection { forbidden_methods, allows_push: true, ..Protection::default() });
    assert!(remedy(Method::Rebase).contains("`[merge] method`"));

    fake.withhold_permission("contents=write");
    assert!(remedy(Method::Merge).contains("write on Contents"));
    let rules = scene.forge().rules("main").unwrap();
    assert_eq!((rules.methods, rules.may_merge), (None, None));
}

#[test]
fn a_workflows_edit_holds_back_only_its_own_pull_request() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    (0..2).for_each(|_| drop(fake.open_pull(&scene.author, NewPull::default())));
    fake.withhold_permission("workflows=write");
    fake.edit_workflow(1);
    let told = "refusing to allow an OAuth App to create or update workflow `a.yml`";
    fake.refuse_merge(2, &format!("{told}\n{}", scene.bot.token));
    for (number, ending) in [(1, "personal access token"), (2, "`a.yml` [token]")] {
        let reply = merge(&scene, number, Method::Merge);
        let Ok(MergeReply::Refused { message, remedy }) = reply else { panic!("{reply:?}") };
        assert!(message.ends_with(ending) && remedy.contains("Workflows"), "{message}: {remedy}");
    }
    assert_eq!(merge(&scene, 3, Method::Merge), Ok(MergeReply::Merged));
}

#[test]
fn a_fine_grained_token_is_told_what_it_lacks() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    ["checks=read", "statuses=write"].into_iter().for_each(|it| fake.withhold_permission(it));
    let remedy = scene.forge().checks(scene.head).unwrap_err().remedy;
    assert!(remedy.contains("cannot be given the Checks permission: use a classic"), "{remedy}");
    let remedy = set_status(&scene, CheckState::Pending, "waiting").unwrap_err().remedy;
    assert!(remedy.contains("the permission statuses=write"), "{remedy}");
}

#[test]
fn recent_pulls_are_the_twenty_last_updated_in_any_state() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    let pull = NewPull { description: "Why.", base: "release", ..NewPull::default() };
    (0..24).for_each(|_| drop(fake.open_pull(&scene.author, pull)));
    fake.merge_by_hand(2);
    fake.add_comment(1, &scene.author, "Hello");
    let pulls = scene.forge().recent_pulls().unwrap();
    assert_eq!((pulls.len(), pulls[0].number, pulls[1].number), (20, 1, 2));
    assert_eq!((&*pulls[1].description, pulls[1].branch.as_deref()), ("Why.", Some("topic-2")));
}
