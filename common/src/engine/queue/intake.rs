//! Takes one look at the remote and the forge: it lists the changes, gathers what admission asks about them,
//! and records the outcome. The rules themselves are in `model/queue/admission`.

use std::collections::HashSet;

use super::comment_cache::CommentCache;
use super::fact_cache::FactCache;
use super::fact_finder::FactFinder;
use super::listing::{Listing, Names};
use super::obstacles::Obstructed;
use super::recorder::Recorder;
use super::setup::Setup;
use super::{holds, past_landings, pause};
use crate::Result;
use crate::engine::strangers;
use crate::engine::trials::unless_of_change;
use crate::events::Stage;
use crate::model::{
    Admission, AdmissionRules, Applications, Base, Change, ChangeId, ChangeName, EventKind, Hold,
    Pause, Pulls, QueueEntry, StackGraph, Submission, WaitReason, check_change_count,
};
use crate::retry::unix_millis;

/// What one look remembers for the next.
#[derive(Default)]
pub(super) struct Intake {
    pub facts: FactCache,
    pub comments: CommentCache,
    pub obstructed: Obstructed,
    names: Names,
}

/// What one look has found.
pub(super) struct Look {
    pub changes: Vec<Change>,
    /// What the forge said of the open pull requests, and of those among `changes`.
    pub pulls: Pulls,
    pub admission: Admission,
    /// The submissions as they stood, if this process serves them.
    pub submissions: Vec<Submission>,
    pause: Option<Pause>,
}

impl Intake {
    pub fn list<'a>(&self, setup: Setup<'a>, base: &Base) -> Result<Listing<'a>> {
        Listing::read(setup, base, &self.names)
    }

    /// Looks at the remote and the forge again. It returns `None` if the base is no longer `base`.
    pub fn look_again(
        &mut self,
        setup: Setup<'_>,
        base: &Base,
        recorder: &mut Recorder<'_>,
    ) -> Result<Option<Look>> {
        recorder.catch_up()?;
        if setup.inputs.base_now(&setup.request.check.source)?.tip != base.tip {
            return Ok(None);
        }
        self.admit(setup, base, self.list(setup, base)?, recorder).map(Some)
    }

    /// Decides which changes of `listing` are admitted to `base`.
    pub fn admit<'a>(
        &mut self,
        setup: Setup<'a>,
        base: &Base,
        mut listing: Listing<'a>,
        recorder: &mut Recorder<'_>,
    ) -> Result<Look> {
        setup.workspace.observer.stage(Stage::Admitting, 0);
        if recorder.serves_submissions() {
            recorder.withdraw_abandoned(&setup.workspace.state)?;
            listing.add_submissions(setup, recorder.records());
        }
        holds::migrate(setup, recorder, &listing.changes)?;
        if self.names.heads.is_none() {
            holds::heed_command_line(setup, recorder, &listing.changes)?;
            let named = listing.changes.iter().filter(|change| change.is_named);
            self.names.heads = Some(named.map(|change| change.head).collect());
        }
        listing.ask_forge(setup, base)?;
        if listing.forge.is_none() {
            strangers::mark(setup.workspace, setup.inputs, &mut listing.changes, None)?;
        }
        let mut finder = FactFinder::new(setup, base, &listing);
        let graph = self.read_changes(setup, base, &listing, &mut finder)?;

        let pause = pause::current(setup.workspace, setup.inputs)?;
        let rules = self.rules(setup, base, &listing, pause.clone())?;
        let flakiness = setup.workspace.state.flakiness();
        let mut has_read_comments = !setup.shares_holds() || !setup.inputs.is_on_main_remote();
        let admission = loop {
            let applications = Applications {
                rules: &rules,
                base: base.tip,
                changes: &listing.changes,
                others: &listing.others,
                pulls: &listing.pulls,
                graph: &graph,
                facts: &self.facts.facts,
                records: recorder.records(),
                flakiness: &flakiness,
                now: unix_millis(),
            };
            match applications.decide() {
                Ok(admission) if has_read_comments => break admission,
                Ok(admission) => {
                    self.read_comments(setup, &listing, &admission, &mut finder, recorder)?;
                    has_read_comments = true;
                }
                Err(questions) => {
                    let owned = questions.into_iter().map(|(it, question)| (it.clone(), question));
                    finder.answer_all(&Vec::from_iter(owned), &graph, &mut self.facts)?;
                }
            }
        };
        self.facts.note_waiting(&admission);
        for entry in &admission.excluded {
            self.note_landing(setup, entry);
        }
        self.names.were_found = true;
        drop(finder);
        let Listing { changes, pulls, submissions, .. } = listing;
        Ok(Look { changes, pulls, admission, submissions, pause })
    }

    /// Notes that a change which the command line names has landed, if `entry` says so.
    pub fn note_landing(&mut self, setup: Setup<'_>, QueueEntry { change, status }: &QueueEntry) {
        let is_first = setup.request.first.iter().any(|name| name.id() == change.id);
        // A head that is merely in the base is a branch that nobody has committed to yet.
        let has_landed = status.commit().is_some_and(|commit| commit != change.head);
        if has_landed && (is_first || change.is_named) {
            self.names.landed.insert(change.id.clone());
        }
    }

    /// Fetches the listed changes, and reads their history.
    fn read_changes(
        &mut self,
        setup: Setup<'_>,
        base: &Base,
        listing: &Listing<'_>,
        finder: &mut FactFinder<'_>,
    ) -> Result<StackGraph> {
        let all: Vec<&Change> = listing.changes.iter().chain(&listing.others).collect();
        self.facts.refresh(&all, base.tip.commit, &listing.pulls, setup.retry_pause());
        for change in &all {
            self.facts.of(change).of_look.lacks_ref = listing.without_ref.contains(&change.id);
        }
        // Nothing else would show that one of these has lost what let it land inside another.
        for other in &listing.others {
            self.facts.ask_forge_again(&other.id);
        }
        for (change, reason) in
            self.obstructed.still_waiting(setup.inputs, base, &listing.changes)?
        {
            self.facts.of(&change).of_look.work_in_the_way = Some(reason);
        }
        finder.fetch(&all, &mut self.facts)?;
        let graph = finder.stack_graph(&all, &mut self.facts)?;

        let mut open: Vec<&Change> = listing.changes.iter().collect();
        open.retain(|change| graph.landed_as(change).is_none());
        check_change_count(open.len())?;
        open.retain(|it| self.facts.is_readable(it) && self.facts.searched.insert(it.head));
        unless_of_change(past_landings::note_reverted_landings(
            setup.inputs.merger,
            base.tip,
            &open,
        ))?;
        Ok(graph)
    }

    fn rules(
        &self,
        setup: Setup<'_>,
        base: &Base,
        listing: &Listing<'_>,
        pause: Option<Pause>,
    ) -> Result<AdmissionRules> {
        let inputs = setup.inputs;
        let config = &inputs.policy.config;
        let first = setup.request.first.iter().map(ChangeName::id);
        let options = &setup.request.check.checks;
        let has_ci_check = options.command.is_none() && config.has_ci_check();
        let is_confined = options.sandbox_under(config).is_some() && !has_ci_check;
        Ok(AdmissionRules {
            default_branch: inputs.other_default_branch()?,
            named_heads: self.names.heads.clone().unwrap_or_default(),
            may_run_untrusted: is_confined || setup.request.report.is_some(),
            has_secrets: !config.env.secret.is_empty(),
            has_ci_check,
            is_preview: !setup.mode().lands(),
            branch: base.branch_name().unwrap_or_default().to_owned(),
            label: if setup.is_by_default() { config.queue.label.clone() } else { None },
            urgent_label: config.queue.urgent.clone(),
            first: first.filter(|id| !self.names.landed.contains(id)).collect(),
            votes: config.votes.min.unwrap_or(0),
            approvals: config.queue.approvals,
            needs_reviews: config.key_that_needs_reviews().is_some(),
            method: inputs.merger.method,
            lands_by_forge: inputs.lands_by_forge(),
            has_forge: listing.forge.is_some(),
            expects_forge: config.has_admission_rule(),
            has_forge_rules: inputs.is_on_main_remote(),
            deletes_branches: config.queue.delete_branches,
            pause: pause.map(WaitReason::Paused),
            is_policy_broken: inputs.policy.error.is_some(),
            // A report says that its plan has passed, which is later news than any hold.
            holds: if setup.request.report.is_some() { None } else { Some(setup.hold_rules()) },
        })
    }

    /// Takes in what the queue's comments record, and lifts the holds that a comment asks to.
    fn read_comments(
        &mut self,
        setup: Setup<'_>,
        listing: &Listing<'_>,
        admission: &Admission,
        finder: &mut FactFinder<'_>,
        recorder: &mut Recorder<'_>,
    ) -> Result<()> {
        let Some(forge) = &listing.forge else { return Ok(()) };
        self.comments.learn_base(setup.inputs)?;
        let excluded = admission.excluded.iter().map(|it| (&it.change, Some(&it.status)));
        for (change, status) in
            excluded.chain(admission.admitted.iter().map(|it| (&it.change, None)))
        {
            let Some(pull) = change.pull_in(&listing.pulls) else { continue };
            let has_landed = status.is_some_and(|status| status.commit().is_some());
            if has_landed
                || !setup.may_have_asked(pull, status)
                || self.facts.of(change).error.is_some()
            {
                continue;
            }
            let thread = match self.comments.read(&**forge, pull) {
                Ok(thread) => thread,
                Err(error) => {
                    self.facts.fail(change, finder.require_service(error)?);
                    continue;
                }
            };
            if let Some(at) = thread.refused_as_behind
                && Some(at) > recorder.records().refused_as_behind
            {
                recorder.record([EventKind::RefusedAsBehind { at }])?;
            }
            if let Some(recorded) = &thread.hold {
                let is_let_in = holds::is_let_in(setup, change) || holds::measures_all_again(setup);
                let is_lifted = thread.is_retried || (is_let_in && !self.names.were_found);
                holds::learn(setup, recorder, change, Hold { is_lifted, ..recorded.hold.clone() })?;
            }
        }
        Ok(())
    }
}

impl Look {
    /// Records the pause, why each change that is not admitted is not, and which have left since the last look.
    pub fn record(&self, setup: Setup<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let listed: HashSet<&ChangeId> = self.changes.iter().map(|change| &change.id).collect();
        // A run that names its changes says nothing of any other.
        let would_list = |id: &ChangeId| {
            setup.request.named().is_none_or(|names| names.iter().any(|name| name.id() == *id))
        };
        let records = recorder.records();
        let submitted: HashSet<&ChangeId> =
            records.submissions.iter().map(|it| &it.change.id).collect();
        let mut left = Vec::new();
        for id in records.present().map(QueueEntry::id) {
            if !listed.contains(id) && !submitted.contains(id) && would_list(id) {
                left.push(EventKind::Left { change: id.clone() });
            }
        }
        recorder.set_pause(self.pause.clone())?;
        recorder.record(left)?;
        recorder.decide(self.admission.excluded.iter().cloned())
    }
}
