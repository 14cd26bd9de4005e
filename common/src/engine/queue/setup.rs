//! What the queue is asked to do, and what follows from that under one policy.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::config::Check;
use crate::engine::trials::Suspects;
use crate::engine::{CheckRequest, Inputs, SavedReport, Selection, Workspace};
use crate::model::machine::PUSH;
use crate::model::{
    COMMIT_CHECK, ChangeId, ChangeName, ChangeStatus, HoldRules, MERGE_CHECK, Method, OWN_WORK,
    PullRequest, QueueMode, WaitReason, key,
};

/// Without `--watch`, a change that could not be read or measured is left alone for this long.
const RETRY_PAUSE: Duration = Duration::from_mins(5);
/// Under `--watch`, it is left alone for this many looks.
const RETRY_LOOKS: u32 = 4;

/// What the queue is asked to do.
pub struct QueueRequest {
    pub check: CheckRequest,
    pub mode: QueueMode,
    /// Every step of the plan must pass, and not only the last.
    pub steps: bool,
    /// Another job's report, whose plan is taken in place of running checks.
    pub report: Option<SavedReport>,
    /// These changes go to the front, and land during a pause.
    pub first: Vec<ChangeName>,
    /// These changes are let in again if they are held back.
    pub retry: Vec<ChangeName>,
    /// These changes get consent for the heads that they are at.
    pub allow: Vec<ChangeName>,
    /// The run of the `submit` that does the queue's work.
    pub submitter: Option<String>,
    pub pages: Option<PageAddress>,
}

/// Where a watcher's pages are served.
pub struct PageAddress {
    /// A URL that ends in a slash.
    pub root: String,
    /// Authors can reach it, so the forge links there.
    pub is_public: bool,
}

/// A request, on a base whose policy has been read. None of it changes while the queue works on that base.
#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub workspace: &'a Workspace<'a>,
    pub inputs: &'a Inputs<'a>,
    pub request: &'a QueueRequest,
    /// The changes to list. They are the user's choice, or those of a report.
    pub selection: &'a Selection,
    pub suspects: &'a Suspects,
}

impl QueueRequest {
    pub fn new(check: CheckRequest, mode: QueueMode) -> Self {
        Self {
            check,
            mode,
            steps: false,
            report: None,
            first: Vec::new(),
            retry: Vec::new(),
            allow: Vec::new(),
            submitter: None,
            pages: None,
        }
    }

    /// The changes that the user has named, if the choice is not left to the policy.
    pub(super) fn named(&self) -> Option<&[ChangeName]> {
        match &self.check.changes {
            Selection::Named(names) => Some(names),
            _ => None,
        }
    }
}

impl Setup<'_> {
    pub fn mode(&self) -> QueueMode {
        self.request.mode
    }

    /// Whether the policy chooses the changes. A report cannot name any, since that would stand in for a label.
    pub fn is_by_default(&self) -> bool {
        self.request.named().is_none()
    }

    /// Whether the queue takes whichever of the forge's pull requests ask for it.
    pub fn lists_pulls(&self) -> bool {
        self.is_by_default() && self.inputs.policy.config.has_admission_rule()
    }

    /// Whether `pull` may have asked to be queued, as far as the look that gave it `status` shows.
    pub fn may_have_asked(&self, pull: &PullRequest, status: Option<&ChangeStatus>) -> bool {
        match (&self.inputs.policy.config.queue.label, status) {
            _ if !self.is_by_default() => true,
            // Whoever adds only the label for urgent changes means that, too.
            (Some(label), _) => {
                let urgent = self.inputs.policy.config.queue.urgent.as_ref();
                pull.has_label(label) || urgent.is_some_and(|urgent| pull.has_label(urgent))
            }
            (None, Some(ChangeStatus::Waits(reason))) => !matches!(
                reason,
                WaitReason::LacksVotes { has: 0, .. } | WaitReason::LacksApprovals { has: 0, .. }
            ),
            (None, _) => true,
        }
    }

    /// The address of the page of the change with this `id`, if its author can reach that.
    pub fn public_page(&self, id: &ChangeId) -> Option<String> {
        let pages = self.request.pages.as_ref().filter(|pages| pages.is_public)?;
        let keys = self.workspace.state.make_page_keys().ok()?;
        Some(format!("{}{}", pages.root, keys.change_path(&self.inputs.base.name, id)))
    }

    /// Whether every step of a plan must pass. The forge merges one change at a time, and may stop after any.
    /// Its rebase leaves no trailer by which a later run could even tell that it has.
    pub fn tests_every_step(&self) -> bool {
        let inputs = self.inputs;
        let by_forge = inputs.lands_by_forge();
        self.request.steps
            || inputs.policy.config.queue.steps.unwrap_or(by_forge)
            || (by_forge && inputs.merger.method == Method::Rebase)
    }

    /// Whether a check reads commit messages, and so a pull request's title and description.
    pub fn is_text_tested(&self) -> bool {
        let checks = self.inputs.policy.config.all_checks();
        self.request.check.checks.command.is_some()
            || checks.iter().filter_map(Check::local).any(|check| check.table.history)
    }

    /// How long a change that could not be read or measured is left alone.
    pub fn retry_pause(&self) -> Duration {
        match self.mode() {
            QueueMode::Watch(every) => every * RETRY_LOOKS,
            QueueMode::Preview | QueueMode::Land | QueueMode::Submit => RETRY_PAUSE,
        }
    }

    /// Whether the queue's comments carry holds to runs on other machines. Naming a change lets it in, so a
    /// later run that names it again would not heed one.
    pub fn shares_holds(&self) -> bool {
        self.request.report.is_none()
            && self.mode().lands()
            && (self.is_by_default() || self.mode().is_watching())
    }

    /// Digests what changes are judged by. The digest of the whole is stored, and must stay as released.
    pub fn hold_rules(&self) -> HoldRules {
        let inputs = self.inputs;
        let config = &inputs.policy.config;
        let options = &self.request.check.checks;
        let method = inputs.merger.method.name();
        let command = options.command.iter().flat_map(|command| command.run.argv());
        let command: Vec<&[u8]> = command.map(|word| word.as_encoded_bytes()).collect();

        let mut whole = key().with_all(&inputs.policy.summary().digest).with(method);
        whole = whole.with([u8::from(self.request.steps)]);
        if options.sandbox && config.sandbox.is_none() {
            whole = whole.with("sandbox");
        }
        whole = whole.with_all(&command);
        for name in &options.pass_env {
            whole = whole.with(name.as_str());
        }

        let mut of_checks = BTreeMap::new();
        let landing = key().with(method).with([u8::from(inputs.lands_by_forge())]);
        for name in [PUSH, MERGE_CHECK, COMMIT_CHECK, OWN_WORK] {
            of_checks.insert(name.to_owned(), landing.clone().finish());
        }
        let setting = (&config.env, options.sandbox_under(config), &options.pass_env);
        let setting = serde_json::to_vec(&setting).expect("the tables are plain data");
        let checks = if command.is_empty() { config.all_checks() } else { Vec::new() };
        for check in checks {
            let digest = key().with(method).with([u8::from(self.tests_every_step())]);
            let digest = digest.with(&setting).with(check.table_json());
            of_checks.insert(check.name().to_owned(), digest.finish());
        }
        HoldRules { whole: whole.finish(), of_checks, pause: self.retry_pause() }
    }
}
