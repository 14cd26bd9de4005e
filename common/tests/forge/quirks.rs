//! What only some forges do.

use landgate_common::model::ReviewKind::{Approval, RequestForChanges};
use landgate_common::model::{Authorship, CheckState, PullState};
use landgate_test_forges::{Access, Fake, Gitea, Head, NewPull, TestForge};

use crate::{Scene, git_in};

#[test]
fn a_review_that_another_account_edited_says_so() {
    for fake in [Fake::github(), Fake::gitlab()] {
        let scene = Scene::on(&fake);
        ["first", "second", "third"].iter().for_each(|body| scene.review(Approval, body));
        fake.edit_posts(scene.number, &scene.bot, "second", "mended");
        fake.edit_posts(scene.number, &scene.author, "third", "forged");
        let reviews = scene.forge().reviews(scene.number).unwrap();
        let authorship = Vec::from_iter(reviews.iter().map(|review| review.authorship));
        assert_eq!(authorship, [Authorship::Own, Authorship::Own, Authorship::EditedByOther]);
    }
}

#[test]
fn a_head_is_read_as_it_is_now_and_a_missing_one_is_named() {
    for (fake, refs) in [(Fake::github(), "pull"), (Fake::gitlab(), "merge-requests")] {
        let (scene, bare) = (Scene::on(&fake), tempfile::tempdir().unwrap());
        let git = |args: &str| git_in(bare.path(), args);
        git("init --bare");
        fake.set_head(1, Head::Live(bare.path().into()));
        assert_eq!(scene.forge().open_pulls("main").unwrap(), []);
        assert!(scene.notes().contains("no head for pull request 1"), "{}", scene.notes());

        let commit = git(&format!("commit-tree -m one {}", git("mktree")));
        git(&format!("update-ref refs/{refs}/1/head {commit}"));
        assert_eq!(scene.forge().pull(1).unwrap().head.to_string(), commit);
    }
}

#[test]
fn a_merged_pull_is_left_merged() {
    for fake in [Fake::github(), Fake::gitlab()] {
        let scene = Scene::on(&fake);
        fake.mark_merged(scene.number);
        assert_eq!(scene.forge().close(scene.number, scene.head), Ok(PullState::Merged));
        assert!(fake.requests().iter().all(|request| request.method == "GET"));
    }
}

#[test]
fn github_takes_the_newest_check_run_and_a_status_of_its_name_must_pass_too() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    let head = scene.head.to_string();
    for (conclusion, state) in [
        (Some("cancelled"), CheckState::Inconclusive),
        (Some("success"), CheckState::Success),
        (None, CheckState::Pending),
        (Some("skipped"), CheckState::Inconclusive),
        (Some("failure"), CheckState::Failure),
    ] {
        fake.add_check_run(&head, "build", conclusion);
        assert_eq!(scene.check_states(), [state]);
    }
    fake.add_status(&head, "build", "success");
    assert_eq!(scene.check_states(), [CheckState::Failure]);
    fake.add_status(&head, "build", "failure");
    fake.add_check_run(&head, "build", Some("success"));
    assert_eq!(scene.check_states(), [CheckState::Failure]);
    fake.add_status(&head, "build", "success");
    assert_eq!(scene.check_states(), [CheckState::Success]);
    fake.add_check_run(&head, "build", None);
    (0..150).for_each(|_| fake.add_check_run(&head, "noise", Some("success")));
    assert_eq!(scene.check_states(), [CheckState::Pending, CheckState::Success]);
}

#[test]
fn on_github_one_workflows_job_does_not_hide_anothers_of_the_same_name() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    for (suite, conclusion, state) in [
        (1, None, CheckState::Pending),
        (2, Some("success"), CheckState::Pending),
        (1, Some("failure"), CheckState::Failure),
        (2, Some("success"), CheckState::Failure),
        (1, Some("cancelled"), CheckState::Inconclusive),
        (3, Some("success"), CheckState::Success),
        (1, Some("timed_out"), CheckState::Inconclusive),
        (3, Some("success"), CheckState::Inconclusive),
        (1, Some("action_required"), CheckState::Inconclusive),
        (3, Some("success"), CheckState::Inconclusive),
    ] {
        fake.add_check_run_in(suite, &scene.head.to_string(), "test", conclusion);
        assert_eq!(scene.check_states(), [state], "{suite} {conclusion:?}");
    }
}

#[test]
fn github_is_told_the_commit_and_its_refusal_is_passed_on() {
    let fake = Fake::github();
    let scene = Scene::on(&fake);
    let own = scene.forge_with(&scene.author.token).post_review(1, scene.head, Approval, "vote");
    assert!(own.unwrap_err().message.contains("Can not approve your own pull request"));
    assert_eq!(fake.requests().last().unwrap().body["commit_id"], scene.head.to_string());
}

#[test]
fn gitlab_s_own_approval_follows_the_review_but_not_to_a_new_head() {
    let fake = Fake::gitlab();
    let scene = Scene::on(&fake);
    [Approval, Approval, RequestForChanges].iter().for_each(|kind| scene.review(*kind, "vote"));
    let requests = fake.requests();
    let actions = requests.iter().filter_map(|request| request.url.path().rsplit('/').next());
    assert!(actions.filter(|action| action.ends_with("approve")).eq(["approve", "unapprove"]));

    fake.set_head(1, Head::Fixed("f".repeat(40)));
    scene.review(Approval, "vote");
    assert!(scene.notes().contains("SHA does not match"), "{}", scene.notes());
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn gitea_marks_a_pull_merged_where_it_may() {
    let gitea = Gitea::personal();
    let scene = Scene::on(&gitea);
    let (landed, second) = (gitea.commit(None), gitea.open_pull(&scene.author, NewPull::default()));
    assert_eq!(scene.forge().close(second.number, landed.parse().unwrap()), Ok(PullState::Closed));
    gitea.allow_manual_merges();
    assert_eq!(scene.forge().close(scene.number, landed.parse().unwrap()), Ok(PullState::Merged));
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn gitea_does_not_take_a_team_s_reader_for_a_writer() {
    let gitea = Gitea::in_organisation();
    let scene = Scene::on(&gitea);
    let [writer, reader] = ["writer", "reader"].map(|name| gitea.add_account(name, Access::None));
    gitea.add_to_team(&writer, Access::Write);
    assert_eq!(scene.forge().has_write_access(&writer.login), Ok(true));

    gitea.add_to_team(&reader, Access::Read);
    let error = scene.forge().has_write_access(&reader.login).unwrap_err();
    assert!(error.remedy.contains("owner"), "{error:?}");
    gitea.add_to_owners(&scene.bot);
    let owner = scene.forge();
    assert_eq!([writer, reader].map(|it| owner.has_write_access(&it.login)), [Ok(true), Ok(false)]);
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn gitea_finds_the_merged_pull_of_a_branch() {
    let gitea = Gitea::personal();
    let scene = Scene::on(&gitea);
    let forge = scene.forge();
    gitea.commit(Some("fix/door"));
    let number = gitea.open_pull_from(&scene.author, "fix/door", NewPull::default()).number;
    let merged = |branch| forge.merged_pull(branch, "main").unwrap().map(|pull| pull.number);
    assert_eq!([merged("fix/door"), merged("none")], [None, None]);
    gitea.merge_by_hand(number);
    assert_eq!(merged("fix/door"), Some(number));
}
