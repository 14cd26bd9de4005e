//! GitLab's rules, its merge checks and its merge.

use landgate_common::model::Method::{Merge, Rebase, Squash};
use landgate_common::model::{
    BranchRules, CheckState, MergeObstacle, MergeReply, Method, RequiredCheck,
};
use landgate_test_forges::{Access, Fake, Fault, Head, NewPull, Protection, TestForge};
use serde_json::json;

use crate::{Scene, fall_behind, git_in};

fn strict() -> Protection {
    let statuses = vec!["build"];
    Protection { approvals: 1, statuses, dismisses_stale_approvals: true, ..Protection::default() }
}

fn obstacles(scene: &Scene<'_>) -> Vec<MergeObstacle> {
    let forge = scene.forge();
    forge.obstacles(&forge.pull(scene.number).unwrap()).unwrap()
}

fn merge(scene: &Scene<'_>, method: Method) -> landgate_common::Result<MergeReply> {
    let forge = scene.forge();
    forge.merge(&forge.pull(scene.number).unwrap(), method, "Land it")
}

fn pipeline(state: Option<CheckState>) -> MergeObstacle {
    MergeObstacle::NotGreen(vec![RequiredCheck { name: "pipeline".into(), state }])
}

#[test]
fn a_developer_reads_the_rules_once_and_a_maintainer_the_push_rules_too() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    fake.protect(Protection { needs_signed_commits: true, ..strict() });
    let expected = BranchRules {
        queue_statuses: Vec::new(),
        is_protected: true,
        approvals: 1,
        required_checks: vec!["pipeline".into()],
        needs_pull_request: true,
        needs_up_to_date: Some(false),
        needs_signed_commits: None,
        needs_linear_history: Some(false),
        methods: Some(vec![Merge, Squash]),
        may_push: Some(false),
        may_merge: Some(true),
    };
    let forge = scene.forge();
    assert_eq!(forge.rules("main").unwrap(), expected);
    let before = fake.requests().len();
    assert_eq!((forge.rules("main").unwrap(), fake.requests().len()), (expected, before));
    let other = forge.rules("release/1").unwrap();
    assert_eq!((other.is_protected, other.approvals, other.may_push), (false, 0, Some(true)));

    let maintainer = scene.forge_with(&fake.add_account("maintainer", Access::Admin).token);
    assert_eq!(maintainer.rules("main").unwrap().needs_signed_commits, Some(true));
}

#[test]
fn hidden_approval_rules_stop_premium_and_absent_ones_do_not_stop_free() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    fake.protect(Protection::default());
    assert!(!scene.forge().rules("main").unwrap().needs_pull_request);
    fake.configure_gitlab(|it| it.hidden.push("protected_branches"));
    let rules = scene.forge().rules("main").unwrap();
    assert_eq!((rules.needs_pull_request, rules.may_merge), (true, None));
    fake.configure_gitlab(|it| it.hidden.push("approval_rules"));
    assert!(scene.forge().rules("main").unwrap_err().remedy.contains("Developer role"));
    assert!(scene.forge_with("").rules("main").unwrap_err().remedy.contains("GITLAB_TOKEN"));

    fake.configure_gitlab(|it| (it.is_free, it.hidden) = (true, Vec::new()));
    let rules = scene.forge().rules("main").unwrap();
    assert_eq!((rules.approvals, rules.needs_signed_commits), (0, Some(false)));
}

#[test]
fn an_approval_rule_counts_only_on_its_own_branches() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    fake.protect(Protection::default());
    let rule = |kind, count, branches| json!({ "rule_type": kind, "approvals_required": count, "protected_branches": branches });
    let mut protected = rule("regular", 2, json!([]));
    protected["applies_to_all_protected_branches"] = true.into();
    let stable = rule("regular", 3, json!([{ "name": "*-stable*" }]));
    let rules =
        [rule("regular", 1, json!([])), protected, stable, rule("report_approver", 4, json!([]))];
    fake.configure_gitlab(|it| it.approval_rules = rules.into());
    let needed =
        ["stable", "main", "é/1-stable"].map(|it| scene.forge().rules(it).unwrap().approvals);
    assert_eq!(needed, [1, 2, 3]);
}

#[test]
fn the_right_to_merge_goes_by_role_or_user_and_a_group_is_unknown() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    fake.protect(Protection::default());
    for (grants, may_merge) in [
        (json!([{ "access_level": 0 }]), Some(false)),
        (json!([{ "access_level": 40 }, { "access_level": 30, "user_id": 1 }]), Some(false)),
        (json!([{ "access_level": 40, "user_id": 2 }]), Some(true)),
        (json!([{ "access_level": 40 }, { "access_level": 30, "group_id": 5 }]), None),
        (json!([{ "access_level": 30 }, { "group_id": 5 }]), Some(true)),
    ] {
        fake.configure_gitlab(|it| it.merge_access_levels = Some(grants.clone()));
        assert_eq!(scene.forge().rules("main").unwrap().may_merge, may_merge, "{grants}");
    }
}

#[test]
fn the_methods_follow_the_project_and_another_is_an_error() {
    for (forbidden, methods, needs_up_to_date) in [
        (vec!["squash"], vec![Merge], false),
        (vec!["merge"], vec![Squash, Rebase], true),
        (vec!["merge", "squash"], vec![Rebase], true),
        (vec!["merge", "rebase"], vec![Squash], false),
    ] {
        let fake = Fake::gitlab();
        let scene = Scene::on(&fake);
        fake.protect(Protection { forbidden_methods: forbidden, ..Protection::default() });
        let rules = scene.forge().rules("main").unwrap();
        assert_eq!(rules.needs_up_to_date, Some(needs_up_to_date));
        assert_eq!(rules.methods.as_ref(), Some(&methods));
        for method in Method::ALL.into_iter().filter(|method| !methods.contains(method)) {
            assert!(merge(&scene, method).unwrap_err().remedy.contains("[merge] method"));
        }
        assert!(fake.is_open(1));
        assert_eq!(merge(&scene, methods[0]), Ok(MergeReply::Merged));
    }
}

#[test]
fn approvals_and_the_pipeline_hold_an_account_that_may_push() {
    let fake = Fake::gitlab();
    let (scene, unapproved) =
        (Scene::on(&fake), MergeObstacle::LacksApprovals { has: 0, needs: 1 });
    fake.protect(Protection { allows_push: true, ..strict() });
    assert_eq!(obstacles(&scene), [pipeline(None), unapproved.clone()]);
    fake.approve(1, &scene.bot);
    for (status, state) in [("running", CheckState::Pending), ("failed", CheckState::Failure)] {
        fake.add_status(&scene.head.to_string(), "build", status);
        assert_eq!(obstacles(&scene), [pipeline(Some(state))]);
    }
    fake.add_status(&scene.head.to_string(), "build", "success");
    let forge = scene.forge();
    let (pull, before) = (forge.pull(1).unwrap(), fake.requests().len());
    assert_eq!((forge.obstacles(&pull).unwrap(), fake.requests().len()), (vec![], before + 1));

    fake.set_head(1, Head::Fixed("f".repeat(40)));
    assert_eq!(obstacles(&scene), [pipeline(None), unapproved]);
    fake.protect(Protection::default());
    assert!(matches!(forge.obstacles(&pull).unwrap()[..], [MergeObstacle::Other { .. }]));
}

#[test]
fn a_draft_or_a_conflict_hides_no_other_check_and_an_unknown_one_holds() {
    let fake = Fake::gitlab();
    let mut scene = Scene::on(&fake);
    scene.number =
        fake.open_pull(&scene.author, NewPull { draft: true, ..NewPull::default() }).number;
    fake.request_changes(2, &scene.bot);
    let failing =
        vec!["conflict", "discussions_not_resolved", "merge_request_blocked", "moon_phase"];
    fake.configure_gitlab(|it| it.request(2).failing_checks = failing);
    let problems = obstacles(&scene).into_iter().map(|obstacle| match obstacle {
        MergeObstacle::Other { problem, .. } => problem,
        obstacle => panic!("{obstacle:?}"),
    });
    let expected = [
        "a reviewer has requested changes",
        "a thread is unresolved",
        "it depends on another merge request",
        "GitLab's merge check `moon_phase` has not passed",
    ];
    assert_eq!(Vec::from_iter(problems), expected);
}

#[test]
fn a_branch_that_is_behind_merges_unless_the_project_wants_it_up_to_date() {
    let (fake, bare) = (Fake::gitlab(), tempfile::tempdir().unwrap());
    let scene = Scene::on(&fake);
    let git = |args: &str| git_in(bare.path(), args);
    fall_behind(bare.path(), "merge-requests/1/head");
    fake.set_head(1, Head::Live(bare.path().into()));
    fake.protect(Protection { needs_up_to_date: true, ..Protection::default() });
    assert_eq!(obstacles(&scene), [MergeObstacle::IsBehind]);
    assert_eq!(merge(&scene, Merge), Ok(MergeReply::IsBehind));

    fake.protect(Protection::default());
    fake.configure_gitlab(|it| it.request(1).squash = true);
    assert_eq!((obstacles(&scene), merge(&scene, Merge)), (vec![], Ok(MergeReply::Merged)));
    assert_eq!(git("log -1 --format=%s main"), "Land it");
    assert_eq!(git("rev-parse main^2"), git("rev-parse refs/merge-requests/1/head"));
}

#[test]
fn a_merge_waits_for_gitlab_pins_the_head_keeps_the_branch_and_survives_a_lost_answer() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    fake.configure_gitlab(|it| it.request(1).checking_for = 3);
    fake.fail_next("PUT", "/1/merge", Fault::LostAnswer);
    assert_eq!(merge(&scene, Squash), Ok(MergeReply::Merged));
    let request = fake.requests().into_iter().find(|it| it.url.path().ends_with("/merge"));
    let fields = json!({
        "sha": scene.head, "squash": true, "should_remove_source_branch": false,
        "merge_commit_message": "Land it", "squash_commit_message": "Land it",
    });
    assert_eq!((request.unwrap().body, fake.page(1).state), (fields, "merged"));
}

#[test]
fn a_refusal_of_one_merge_request_is_a_reply_in_gitlab_s_words() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    let message = || match merge(&scene, Merge) {
        Ok(MergeReply::Refused { message, .. }) => message,
        reply => panic!("{reply:?}"),
    };
    fake.refuse_merge(1, &format!("Commit must be signed\n{}", scene.bot.token));
    assert_eq!(message(), "Branch cannot be merged: Commit must be signed [token]");
    fake.protect(strict());
    assert_eq!(message(), "405 Method Not Allowed: its pipeline has not succeeded");

    fake.protect(Protection::default());
    let pull = scene.forge().pull(1).unwrap();
    fake.set_head(1, Head::Fixed("f".repeat(40)));
    assert_eq!(scene.forge().merge(&pull, Merge, "Land it"), Ok(MergeReply::HeadMoved));
    assert!(fake.is_open(1));
}

#[test]
fn a_refusal_that_any_merge_request_would_get_is_an_error() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    let remedy = || merge(&scene, Merge).unwrap_err().remedy;
    fake.configure_gitlab(|it| it.enforces_merge_trains = true);
    assert!(remedy().contains("merge trains"));
    fake.configure_gitlab(|it| it.merge_access_levels = Some(json!([{ "access_level": 40 }])));
    assert!(remedy().contains("Allowed to merge"));
    fake.configure_gitlab(|it| it.branch_requires_squash = true);
    assert!(remedy().contains("squash option"));
    fake.make_read_only(&scene.bot);
    assert!(remedy().contains("`api` scope"));
    assert!(fake.is_open(1));
}

#[test]
fn a_request_that_was_pointed_at_another_branch_is_not_merged() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    let forge = scene.forge();
    let pull = forge.pull(1).unwrap();
    forge.retarget(1, "release").unwrap();
    let reply = forge.merge(&pull, Merge, "Land it");
    assert!(matches!(reply, Ok(MergeReply::Refused { .. })), "{reply:?}");
    assert!(fake.is_open(1));
}
