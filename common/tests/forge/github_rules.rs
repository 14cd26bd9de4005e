//! GitHub's rulesets and classic protection: what is read of them, and what they hold back.

use landgate_common::model::{
    BranchRules, CheckState, MergeObstacle, MergeReply, Method, QueueStatus, RequiredCheck,
};
use landgate_test_forges::{Access, Fake, GitHubRules, Head, Protection, TestForge};

use crate::Scene;

fn team() -> Protection {
    Protection { approvals: 1, statuses: vec!["build", "landgate"], ..Protection::default() }
}

/// Runs `test` with the protection as a ruleset, and again as a classic rule.
fn in_both_forms(protection: &Protection, more: &GitHubRules, test: impl Fn(&Fake, &Scene<'_>)) {
    for is_classic in [false, true] {
        let fake = Fake::github();
        fake.protect(protection.clone());
        fake.set_github_rules(GitHubRules { is_classic, ..more.clone() });
        test(&fake, &Scene::on(&fake));
    }
}

fn obstacles(scene: &Scene<'_>, token: &str) -> Vec<MergeObstacle> {
    let forge = scene.forge_with(token);
    forge.obstacles(&forge.pull(scene.number).unwrap()).unwrap()
}

/// Returns the problem and the remedy of the only obstacle.
fn only_obstacle(scene: &Scene<'_>, token: &str) -> String {
    match &obstacles(scene, token)[..] {
        [MergeObstacle::Other { problem, remedy }] => format!("{problem}: {remedy}"),
        others => panic!("{others:?}"),
    }
}

fn build_is(state: Option<CheckState>) -> MergeObstacle {
    MergeObstacle::NotGreen(vec![RequiredCheck { name: "build".into(), state }])
}

#[test]
fn an_unprotected_branch_costs_no_request_once_its_rules_are_read() {
    for is_on_free_plan in [false, true] {
        let fake = Fake::github();
        fake.set_github_rules(GitHubRules { is_on_free_plan, ..GitHubRules::default() });
        let scene = Scene::on(&fake);
        let forge = scene.forge();
        let (pull, rules) = (forge.pull(1).unwrap(), forge.rules("main").unwrap());
        assert!(!rules.is_protected && !rules.needs_pull_request);
        assert_eq!((rules.may_push, rules.methods), (Some(true), Some(Method::ALL.into())));
        let before = fake.requests().len();
        assert_eq!(forge.obstacles(&pull), Ok(Vec::new()));
        assert_eq!(fake.requests().len(), before);
    }
}

#[test]
fn a_writer_reads_the_rules() {
    let protection = Protection {
        needs_up_to_date: true,
        needs_signed_commits: true,
        forbidden_methods: vec!["rebase"],
        ..team()
    };
    let more = GitHubRules { unmet: vec!["required_linear_history"], ..GitHubRules::default() };
    let up_to_date = std::cell::RefCell::new(Vec::new());
    in_both_forms(&protection, &more, |_, scene| {
        let rules = scene.forge().rules("main").unwrap();
        up_to_date.borrow_mut().push(rules.needs_up_to_date);
        let expected = BranchRules {
            queue_statuses: vec!["landgate".into()],
            is_protected: true,
            approvals: 1,
            required_checks: vec!["build".into()],
            needs_pull_request: true,
            needs_up_to_date: rules.needs_up_to_date,
            needs_signed_commits: Some(true),
            needs_linear_history: Some(true),
            methods: Some(vec![Method::Squash]),
            may_push: Some(false),
            may_merge: Some(true),
        };
        assert_eq!(rules, expected);
        assert!(!scene.forge().rules("release/1").unwrap().is_protected);
    });
    assert_eq!(up_to_date.into_inner(), [Some(true), None]);
}

#[test]
fn the_rules_hold_for_a_writer_and_for_an_administrator_who_could_bypass_them() {
    let protection = Protection { dismisses_stale_approvals: true, ..team() };
    in_both_forms(&protection, &GitHubRules::default(), |fake, scene| {
        let admin = fake.add_account("admin", Access::Admin);
        assert_eq!(scene.forge_with(&admin.token).rules("main").unwrap().may_push, Some(true));
        let expect = |expected: &[MergeObstacle]| {
            assert_eq!(obstacles(scene, &scene.bot.token), expected);
            assert_eq!(obstacles(scene, &admin.token), expected);
        };
        let unapproved = MergeObstacle::LacksApprovals { has: 0, needs: 1 };
        fake.approve(1, &fake.add_account("reader", Access::Read));
        expect(&[unapproved.clone(), build_is(None)]);
        fake.approve(1, &admin);
        fake.add_status(&scene.head.to_string(), "build", "failure");
        expect(&[build_is(Some(CheckState::Failure))]);
        fake.add_status(&scene.head.to_string(), "build", "success");
        expect(&[]);
        fake.set_head(1, Head::Fixed("f".repeat(40)));
        expect(&[unapproved, build_is(None)]);
    });
}

#[test]
fn a_writer_who_is_exempt_from_a_classic_rule_still_waits_for_it() {
    let fake = Fake::github();
    fake.protect(Protection { allows_push: true, statuses: vec!["build"], ..team() });
    let classic = GitHubRules { is_classic: true, ..GitHubRules::default() };
    fake.set_github_rules(classic.clone());
    let scene = Scene::on(&fake);
    assert!(obstacles(&scene, &scene.bot.token).contains(&build_is(None)));
    fake.add_status(&scene.head.to_string(), "build", "success");
    assert!(only_obstacle(&scene, &scene.bot.token).contains("requires another review"));
    fake.approve(1, &scene.bot);
    assert_eq!(obstacles(&scene, &scene.bot.token), []);
    fake.set_github_rules(GitHubRules { has_unresolved_threads: true, ..classic });
    assert!(only_obstacle(&scene, &scene.bot.token).contains("GitHub blocks the merge"));
}

#[test]
fn a_classic_rule_that_cannot_be_read_names_the_missing_access() {
    let fake = Fake::github();
    fake.protect(team());
    fake.set_github_rules(GitHubRules { is_classic: true, ..GitHubRules::default() });
    fake.withhold_permission("administration=read");
    let (scene, admin) = (Scene::on(&fake), fake.add_account("admin", Access::Admin));
    let remedy = |token| scene.forge_with(token).rules("main").unwrap_err().remedy;
    assert!(remedy(&admin.token).contains("read on Administration"));
    assert!(remedy("").contains("GH_TOKEN"));
}

#[test]
fn a_code_owner_a_request_for_changes_and_a_conversation_each_hold_it_back() {
    let protection = Protection { approvals: 1, ..Protection::default() };
    let more = GitHubRules { code_owner: Some("owner"), ..GitHubRules::default() };
    in_both_forms(&protection, &more, |fake, scene| {
        let owner = fake.add_account("owner", Access::Write);
        fake.approve(1, &scene.bot);
        assert!(only_obstacle(scene, &scene.bot.token).contains("code owner"));
        fake.request_changes(1, &owner);
        assert!(only_obstacle(scene, &scene.bot.token).contains("requested changes"));
        fake.approve(1, &owner);
        assert_eq!(obstacles(scene, &scene.bot.token), []);
    });
    let more = GitHubRules { has_unresolved_threads: true, ..GitHubRules::default() };
    in_both_forms(&Protection::default(), &more, |_, scene| {
        assert!(only_obstacle(scene, &scene.bot.token).contains("conversation is unresolved"));
    });
}

#[test]
fn a_skipped_or_neutral_check_passes_the_rules_but_measures_nothing() {
    let protection = Protection { statuses: vec!["build"], ..Protection::default() };
    in_both_forms(&protection, &GitHubRules::default(), |fake, scene| {
        for (conclusion, passes) in [("skipped", true), ("cancelled", false), ("neutral", true)] {
            fake.add_check_run(&scene.head.to_string(), "build", Some(conclusion));
            assert_eq!(obstacles(scene, &scene.bot.token).is_empty(), passes, "{conclusion}");
            assert_eq!(scene.check_states(), [CheckState::Inconclusive]);
        }
    });
}

#[test]
fn a_check_that_is_tied_to_an_app_counts_only_from_that_app() {
    let protection = Protection { statuses: vec!["build"], ..Protection::default() };
    for (app, expected) in [(15368, vec![]), (7, vec![build_is(None)])] {
        let more = GitHubRules { app: Some(app), ..GitHubRules::default() };
        in_both_forms(&protection, &more, |fake, scene| {
            fake.add_status(&scene.head.to_string(), "build", "success");
            assert_eq!(obstacles(scene, &scene.bot.token), [build_is(None)]);
            fake.add_check_run(&scene.head.to_string(), "build", Some("success"));
            assert_eq!(obstacles(scene, &scene.bot.token), expected);
        });
    }
}

#[test]
fn a_rule_that_only_github_can_evaluate_is_never_bypassed() {
    let fake = Fake::github();
    fake.protect(Protection::default());
    fake.set_github_rules(GitHubRules { unmet: vec!["code_scanning"], ..GitHubRules::default() });
    let (scene, admin) = (Scene::on(&fake), fake.add_account("admin", Access::Admin));
    for token in [&scene.bot.token, &admin.token] {
        assert!(only_obstacle(&scene, token).contains("has the rules code_scanning"));
    }

    // The queue's own status now blocks it too, so only the merge can tell.
    fake.protect(Protection { statuses: vec!["landgate"], ..Protection::default() });
    assert!(only_obstacle(&scene, &admin.token).contains("right to bypass"));
    assert_eq!(obstacles(&scene, &scene.bot.token), []);
    let (forge, description) = (scene.forge(), "landing".into());
    let pull = forge.pull(1).unwrap();
    forge
        .set_status(
            &pull,
            "landgate",
            &QueueStatus { state: CheckState::Success, description, url: None },
        )
        .unwrap();
    assert!(matches!(forge.merge(&pull, Method::Merge, "A"), Ok(MergeReply::Refused { .. })));
}

#[test]
fn githubs_own_merge_queue_is_an_error_that_names_the_recipe() {
    let more = GitHubRules { unmet: vec!["merge_queue"], ..GitHubRules::default() };
    in_both_forms(&team(), &more, |_, scene| {
        let error = scene.forge().rules("main").unwrap_err();
        assert!(error.message.ends_with("only its own merge queue land on main"), "{error:?}");
        assert!(error.remedy.contains("merge-group.yml"), "{error:?}");
    });
}

#[test]
fn a_branch_that_the_account_may_not_update_is_an_error() {
    let more = GitHubRules { unmet: vec!["update"], ..GitHubRules::default() };
    let fake = Fake::github();
    fake.protect(Protection::default());
    fake.set_github_rules(more.clone());
    let (scene, admin) = (Scene::on(&fake), fake.add_account("admin", Access::Admin));
    let forge = scene.forge();
    assert_eq!(forge.rules("main").unwrap().may_merge, Some(false));
    let error = forge.merge(&forge.pull(1).unwrap(), Method::Merge, "A").unwrap_err();
    assert!(error.remedy.contains("those who may update it"), "{error:?}");
    assert_eq!(obstacles(&scene, &admin.token), []);

    fake.set_github_rules(GitHubRules { is_classic: true, ..more });
    assert!(scene.forge_with(&admin.token).rules("main").unwrap_err().message.contains("locked"));
    let error = forge.merge(&forge.pull(1).unwrap(), Method::Merge, "A").unwrap_err();
    assert!(error.remedy.contains("unlock the branch"), "{error:?}");
}
