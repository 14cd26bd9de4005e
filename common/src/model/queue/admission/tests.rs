//! Decides on changes that exist only in memory: an example of each rule, and what it costs in questions.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::model::{
    ChangeName, CheckResult, Conflict, EventKind, Lineage, Measurement, QueueEvent, TestSummary,
};

const BASE: u64 = 999;
const MINUTE: Millis = 60_000;

fn id<T: std::str::FromStr<Err: std::fmt::Debug>>(number: u64) -> T {
    format!("{number:040}").parse().unwrap()
}

/// Pull request N has the head N, and answers that admit it unless a test alters them.
struct Scene {
    rules: AdmissionRules,
    changes: Vec<Change>,
    pulls: Pulls,
    graph: StackGraph,
    answers: HashMap<ChangeId, Facts>,
    records: Records,
    flakiness: Flakiness,
    now: Millis,
    asked: Vec<(u64, Question)>,
}

impl Scene {
    fn new(pulls: u64) -> Self {
        let holds = HoldRules {
            whole: "policy".into(),
            of_checks: [("tests".to_owned(), "its table".to_owned())].into(),
            pause: Duration::from_mins(5),
        };
        let rules = AdmissionRules {
            branch: "main".into(),
            label: Some("ready".into()),
            has_forge: true,
            has_forge_rules: true,
            holds: Some(holds),
            ..AdmissionRules::default()
        };
        let mut scene = Self {
            rules,
            changes: Vec::new(),
            pulls: Pulls::new(),
            graph: StackGraph::default(),
            answers: HashMap::new(),
            records: Records::default(),
            flakiness: Flakiness::default(),
            now: 100 * MINUTE,
            asked: Vec::new(),
        };
        for number in 1..=pulls {
            scene.open(number);
        }
        scene
    }

    fn open(&mut self, number: u64) {
        let change = ChangeName::parse(&number.to_string()).unwrap().at(id(number));
        let pull = PullRequest {
            number,
            title: String::new(),
            description: String::new(),
            author: "author".into(),
            head: change.head,
            branch: Some(format!("topic-{number}")),
            base: "main".into(),
            draft: false,
            labels: vec!["ready".into()],
            state: PullState::Open,
            url: String::new(),
            updated: None,
        };
        let mut facts = Facts::default();
        facts.of_head.edits_policy = Some(false);
        facts.on_base.merge = Some(Landing::clean(Tip { commit: id(number), tree: id(number) }));
        facts.of_pull.reviews = Some(ReviewCount::default());
        facts.of_pull.forge_obstacles = Some(Vec::new());
        facts.of_pull.is_approved_at_head = Some(false);
        facts.of_look.is_vetoed = Some(false);
        self.answers.insert(change.id.clone(), facts);
        self.pulls.insert(number, pull);
        self.changes.push(change);
        self.has_commits(number, &[number]);
    }

    fn has_commits(&mut self, number: u64, commits: &[u64]) {
        let commits = commits.iter().map(|&commit| id(commit)).collect();
        self.graph.lineages.insert(id(number), Arc::new(Lineage { commits, ..Lineage::default() }));
    }

    fn change(&self, number: u64) -> Change {
        self.changes[number as usize - 1].clone()
    }

    fn answer(&mut self, number: u64) -> &mut Facts {
        self.answers.get_mut(&self.changes[number as usize - 1].id).unwrap()
    }

    fn record(&mut self, kind: EventKind) {
        self.records.apply(&QueueEvent { time: self.now, kind });
    }

    fn hold(&mut self, number: u64, measurement: Measurement, tests: &[&str]) {
        let change = self.change(number);
        let new = tests.iter().map(ToString::to_string).collect();
        let tests = Some(TestSummary { new, ..TestSummary::default() });
        let checks = vec![CheckResult { tests, ..CheckResult::new("tests", measurement, None) }];
        let earlier = self.records.hold(&change.id);
        let rules = self.rules.holds.as_ref().unwrap();
        let hold =
            Hold::new(&change, (id(number), checks), earlier, rules, &self.flakiness, self.now);
        self.record(EventKind::Held { change, hold });
    }

    /// Starts from no facts, and answers only what is asked.
    fn decide(&mut self) -> Admission {
        let mut facts = HashMap::new();
        for (id, answers) in &self.answers {
            facts.insert(id.clone(), Facts { error: answers.error.clone(), ..Facts::default() });
        }
        self.asked.clear();
        loop {
            let applications = Applications {
                rules: &self.rules,
                base: Tip { commit: id(BASE), tree: id(BASE) },
                changes: &self.changes,
                others: &[],
                pulls: &self.pulls,
                graph: &self.graph,
                facts: &facts,
                records: &self.records,
                flakiness: &self.flakiness,
                now: self.now,
            };
            let questions: Vec<(Change, Question)> = match applications.decide() {
                Ok(admission) => return admission,
                Err(questions) => {
                    questions.into_iter().map(|(it, what)| (it.clone(), what)).collect()
                }
            };
            for (change, question) in questions {
                assert!(self.asked.len() < 100, "{question:?} has no answer");
                self.asked.push((change.pull.unwrap(), question));
                let known = facts.get_mut(&change.id).unwrap();
                let all = self.answers[&change.id].clone();
                match question {
                    Question::EditsPolicy => known.of_head = all.of_head,
                    Question::Merge => known.on_base = all.on_base,
                    Question::Reviews => known.of_pull.reviews = all.of_pull.reviews,
                    Question::IsVetoed => known.of_look = all.of_look,
                    _ => *known = all,
                }
            }
        }
    }

    fn admitted(&mut self) -> Vec<u64> {
        self.decide().admitted.iter().map(|it| it.change.pull.unwrap()).collect()
    }

    fn status(&mut self, number: u64) -> Option<ChangeStatus> {
        let mut excluded = self.decide().excluded.into_iter();
        excluded.find(|entry| entry.change.pull == Some(number)).map(|entry| entry.status)
    }

    fn reason(&mut self, number: u64) -> Option<WaitReason> {
        match self.status(number)? {
            ChangeStatus::Waits(reason) => Some(reason),
            other => panic!("{other:?}"),
        }
    }
}

fn fails() -> Measurement {
    Measurement::Fail { reason: "exited 1".into() }
}

#[test]
fn a_change_that_has_not_asked_or_is_held_costs_no_question() {
    let mut scene = Scene::new(3);
    scene.pulls.get_mut(&1).unwrap().labels.clear();
    scene.hold(2, fails(), &[]);
    assert_eq!(scene.admitted(), [3]);
    let asked =
        [Question::EditsPolicy, Question::Merge, Question::Reviews, Question::ForgeObstacles];
    assert_eq!(scene.asked, asked.map(|question| (3, question)));
}

#[test]
fn the_reviews_are_held_against_the_policy() {
    let enough =
        ReviewCount { votes: 1, has_vote_on_patch: true, approvals: 2, ..ReviewCount::default() };
    let vetoes = vec!["ann".to_owned()];
    for (count, reason) in [
        (enough.clone(), None),
        (
            ReviewCount { vetoes: vetoes.clone(), ..enough.clone() },
            Some(WaitReason::VetoedBy(vetoes)),
        ),
        (
            ReviewCount { votes: 0, ..enough.clone() },
            Some(WaitReason::LacksVotes { has: 0, needs: 1 }),
        ),
        (
            ReviewCount { has_vote_on_patch: false, ..enough.clone() },
            Some(WaitReason::LacksNewVote),
        ),
        (
            ReviewCount { approvals: 1, ..enough },
            Some(WaitReason::LacksApprovals { has: 1, needs: 2 }),
        ),
    ] {
        let mut scene = Scene::new(1);
        scene.rules.votes = 1;
        scene.rules.approvals = 2;
        scene.answer(1).of_pull.reviews = Some(count);
        assert_eq!(scene.reason(1), reason);
    }
}

#[test]
fn an_error_keeps_out_its_own_change_and_what_contains_it() {
    let mut scene = Scene::new(4);
    scene.answer(1).error = Some(Error::limit("too deep", ""));
    scene.answer(2).error = Some(Error::forge("500", ""));
    scene.has_commits(3, &[2, 3]);
    assert_eq!(scene.admitted(), [4]);
    assert!(matches!(scene.status(1), Some(ChangeStatus::Held { cause: HoldCause::Error(_), .. })));
    assert!(matches!(scene.reason(2), Some(WaitReason::NoAnswer(_))));
    assert_eq!(scene.reason(3), Some(WaitReason::Contains(scene.change(2).id)));
}

#[test]
fn a_pause_lets_through_an_urgent_change_with_all_that_it_contains() {
    let mut scene = Scene::new(3);
    scene.rules.pause = Some(WaitReason::Paused(Default::default()));
    scene.rules.first = vec![scene.change(3).id];
    scene.has_commits(3, &[2, 3]);
    assert_eq!(scene.admitted(), [2, 3]);
    assert!(scene.decide().admitted.iter().all(|it| it.priority == Priority::Urgent));
}

#[test]
fn the_order_is_that_of_arrival_and_a_push_or_a_hold_loses_the_turn() {
    let mut scene = Scene::new(3);
    for number in [3, 2, 1] {
        scene.record(EventKind::Decided(QueueEntry::waits(
            &scene.change(number),
            WaitReason::Paused(Default::default()),
        )));
    }
    scene.record(EventKind::Decided(QueueEntry::waits(&scene.change(3), WaitReason::InLine)));
    assert_eq!(scene.admitted(), [3, 2, 1]);
    scene.hold(3, fails(), &[]);
    scene.record(EventKind::Retried { change: scene.change(3) });
    assert_eq!(scene.admitted(), [2, 1, 3]);
    let older = Change { head: id(50), ..scene.change(2) };
    scene.record(EventKind::Decided(QueueEntry::waits(&older, WaitReason::InLine)));
    assert_eq!(scene.admitted(), [1, 2, 3]);
}

#[test]
fn a_hold_outlasts_other_statuses_and_a_new_policy_that_leaves_its_check_alone() {
    let mut scene = Scene::new(1);
    scene.hold(1, fails(), &[]);
    scene.record(EventKind::Decided(QueueEntry::waits(&scene.change(1), WaitReason::IsDraft)));
    scene.rules.holds.as_mut().unwrap().whole = "another".into();
    assert_eq!(scene.admitted(), [0; 0]);
    scene.rules.holds.as_mut().unwrap().of_checks.insert("tests".into(), "edited".into());
    assert_eq!(scene.admitted(), [1]);
}

#[test]
fn an_unmeasured_change_comes_back_twice_and_goes_last() {
    let mut scene = Scene::new(2);
    scene.has_commits(2, &[1, 2]);
    let mut comes_back_after = Vec::new();
    for _ in 0..3 {
        scene.hold(1, Measurement::unmeasured("timed out", ""), &[]);
        let held_at = scene.now;
        comes_back_after.push([0, 4, 6, 10_000].into_iter().find(|minutes| {
            scene.now = held_at + minutes * MINUTE + 10;
            !scene.admitted().is_empty()
        }));
        assert!(scene.decide().admitted.iter().all(|it| it.priority == Priority::Retry));
    }
    assert_eq!(comes_back_after, [Some(0), Some(6), None]);
    scene.record(EventKind::Retried { change: scene.change(1) });
    assert_eq!(scene.decide().admitted[0].priority, Priority::Normal);
}

#[test]
fn a_hold_ends_when_all_of_its_tests_have_flaked_since() {
    let mut scene = Scene::new(1);
    scene.flakiness.add_flake("tests", &["a".into(), "b".into()]);
    scene.hold(1, fails(), &["a", "b"]);
    let is_admitted = ["a", "a", "b"].map(|test| {
        scene.flakiness.add_flake("tests", &[test.into()]);
        scene.admitted() == [1]
    });
    assert_eq!(is_admitted, [false, false, true]);
}

#[test]
fn a_conflict_keeps_its_partners_until_it_is_gone() {
    let mut scene = Scene::new(2);
    let conflict = Conflict::new(vec!["shared".into()], "conflict".into());
    let with = Some(vec![scene.change(1).id]);
    let status = ChangeStatus::Held { cause: HoldCause::Conflict(conflict.clone()), with };
    scene.record(EventKind::Decided(QueueEntry::new(&scene.change(2), status.clone())));
    assert_eq!(scene.status(2), None);
    scene.answer(2).on_base.merge = Some(Landing::Conflict(conflict));
    assert_eq!(scene.status(2), Some(status));
}

#[test]
fn what_the_base_has_lost_waits_for_a_retry_that_comes_after_the_loss() {
    let mut scene = Scene::new(3);
    scene.has_commits(2, &[77, 2]);
    scene.record(EventKind::Retried { change: scene.change(1) });
    scene.record(EventKind::BaseRewritten { commit: id(BASE), dropped: vec![id(1), id(77)] });
    assert_eq!(scene.admitted(), [3]);
    assert_eq!(scene.reason(2), Some(WaitReason::ContainsDropped(id(77))));
    scene.record(EventKind::Retried { change: scene.change(1) });
    assert_eq!(scene.admitted(), [1, 3]);
}

#[test]
fn a_broken_policy_admits_only_an_edit_of_itself_that_has_consent_for_its_head() {
    let mut scene = Scene::new(4);
    scene.rules.is_policy_broken = true;
    for number in 1..=3 {
        scene.answer(number).of_head.edits_policy = Some(true);
        scene.answer(number).on_base.lands_only_policy = Some(true);
    }
    scene.answer(1).of_pull.is_approved_at_head = Some(true);
    scene.record(EventKind::Allowed { change: scene.change(2) });
    scene.record(EventKind::Allowed { change: Change { head: id(50), ..scene.change(3) } });
    scene.record(EventKind::Allowed { change: scene.change(4) });
    assert_eq!(scene.admitted(), [1, 2]);
    assert_eq!(scene.reason(3), Some(WaitReason::PolicyDoesNotLoad));
}

#[test]
fn a_plan_is_stale_if_its_head_its_consent_or_the_text_that_was_tested_has_changed() {
    let mut scene = Scene::new(1);
    let now = scene.decide();
    let tested = now.admitted[0].clone();
    let change = scene.change(1);
    let reason = |tested: Admitted, is_text_tested| {
        now.confirm(&tested, &scene.changes, is_text_tested).err()
    };
    let retitled = Admitted {
        change: Change { title: Some("Old".into()), ..change.clone() },
        ..tested.clone()
    };
    assert_eq!(reason(retitled.clone(), false), None);
    assert_eq!(reason(retitled, true), Some(StaleReason::TextEdited(change.id.clone())));
    let with_consent = Admitted { may_mend_policy: true, ..tested.clone() };
    assert_eq!(reason(with_consent, false), Some(StaleReason::NoLongerAdmitted(change.id.clone())));
    let older = Admitted { change: Change { head: id(50), ..change.clone() }, ..tested };
    assert_eq!(reason(older, false), Some(StaleReason::HeadMoved(change.id)));
}

#[test]
fn a_strangers_change_needs_more_than_a_label_and_a_sandbox_unless_it_has_consent() {
    let mut scene = Scene::new(2);
    for number in [1, 2] {
        scene.pulls.get_mut(&number).unwrap().branch = None;
        scene.answer(number).of_pull.is_by_writer = Some(number == 2);
    }
    scene.rules.has_secrets = true;
    assert_eq!([1, 2].map(|it| scene.reason(it)), [Some(WaitReason::IsUntrusted), None]);
    scene.rules.approvals = 1;
    scene.answer(1).of_pull.reviews = Some(ReviewCount { approvals: 1, ..ReviewCount::default() });
    assert_eq!(scene.reason(1), Some(WaitReason::NeedsSandbox));

    let standing = |scene: &mut Scene| {
        let admitted = &scene.decide().admitted[0];
        (admitted.change.trust, admitted.priority)
    };
    scene.rules.may_run_untrusted = true;
    assert_eq!(standing(&mut scene), (Trust::Untrusted, Priority::WithoutSecrets));
    scene.rules.may_run_untrusted = false;
    scene.record(EventKind::Allowed { change: scene.change(1) });
    assert_eq!(standing(&mut scene), (Trust::WithConsent, Priority::Normal));
}

#[test]
fn a_writers_change_is_not_tested_on_top_of_one_that_gets_no_secrets() {
    let mut scene = Scene::new(2);
    scene.rules = AdmissionRules { label: None, may_run_untrusted: true, ..scene.rules.clone() };
    scene.pulls.get_mut(&1).unwrap().branch = None;
    scene.answer(1).of_pull.is_by_writer = Some(false);
    scene.has_commits(2, &[1, 2]);
    assert_eq!(scene.admitted(), [1, 2]);
    scene.rules.has_secrets = true;
    assert_eq!(scene.admitted(), [1]);
    assert_eq!(scene.reason(2), Some(WaitReason::AwaitsParent(scene.change(1).id)));
}
