//! Says whether the queue can land a policy under the forge's rules for the base, and what to change if not.

use super::{Diagnosis, Health, Part};
use crate::Error;
use crate::config::{Config, LandBy};
use crate::forge::Forge;
use crate::model::{BranchRules, CommitId, Method};
use crate::text::count;

/// How this user would land.
pub(super) struct Setup<'a> {
    pub config: &'a Config,
    pub method: Method,
    pub signs_commits: bool,
    /// Why git cannot make the commits of a push.
    pub commit_error: Option<Error>,
    /// The status that the queue for the base sets.
    pub status_name: String,
    pub tip: CommitId,
}

/// The diagnoses so far.
struct Diagnoses {
    list: Vec<Diagnosis>,
    /// What stops a landing is a problem only for a project that has set up a queue.
    when_stopped: Health,
    is_stopped: bool,
}

impl Setup<'_> {
    pub fn diagnose(&self, branch: &str, forge: &dyn Forge) -> Vec<Diagnosis> {
        let queue = &self.config.queue;
        let has_queue = self.config.has_admission_rule()
            || queue.branches.is_some()
            || queue.land == LandBy::Forge;
        let when_stopped = if has_queue { Health::Problem } else { Health::Limited };
        let mut found = Diagnoses { list: Vec::new(), when_stopped, is_stopped: false };
        let rules = match forge.rules(branch) {
            Ok(rules) => rules,
            Err(error) => {
                found.stops(&error.message, &error.remedy);
                return found.list;
            }
        };
        if !has_queue && !rules.is_protected {
            return Vec::new();
        }
        let way = match queue.land {
            LandBy::Push => {
                self.test_push(&rules, &mut found);
                "a push"
            }
            LandBy::Forge => {
                self.test_merge(&rules, &mut found);
                "the forge's merge"
            }
        };
        self.test_statuses(&rules, forge, &mut found);
        if rules.approvals > 0 && self.config.votes.min.is_some_and(|min| min > 0) {
            found.limits(
                "the forge counts a landgate vote as one of the approvals that it requires",
                "if a person must approve too, set `[queue] approvals`, which counts no vote",
            );
        }
        let can = if found.is_stopped { "cannot" } else { "can" };
        let message = format!("`{branch}` {}; the queue {can} land by {way}", summary(&rules));
        let health = if found.is_stopped { Health::Limited } else { Health::Ok };
        found.list.insert(0, Diagnosis { part: Part::Landing, health, message, remedy: None });
        found.list
    }

    fn test_statuses(&self, rules: &BranchRules, forge: &dyn Forge, found: &mut Diagnoses) {
        let own = &self.status_name;
        for name in rules.queue_statuses.iter().filter(|name| *name != own) {
            found.stops(
                &format!("the base's protection requires the status `{name}`, which belongs to another base's queue"),
                &format!("require `{own}` in its place"),
            );
        }
        let reads_checks = !rules.required_checks.is_empty()
            || !self.config.votes.required_checks.is_empty()
            || self.config.all_checks().iter().any(|check| check.local().is_none());
        if reads_checks && let Err(error) = forge.checks(self.tip) {
            found.stops(&error.message, &error.remedy);
        }
    }

    fn test_push(&self, rules: &BranchRules, found: &mut Diagnoses) {
        let by_forge = "set `[queue] land = \"forge\"`";
        let or_by_forge = |remedy: &str| format!("{remedy}, or {by_forge}");
        match rules.may_push {
            Some(true) => {}
            Some(false) => found.stops(
                "the token's account may not push to the base",
                &format!("{by_forge}, or let the queue's account push to it"),
            ),
            None => found.limits(
                "this token cannot tell whether its account may push to the base",
                &format!("if a push is refused, {by_forge}"),
            ),
        }
        if let Some(error) = &self.commit_error {
            found.stops(&error.message, &error.remedy);
        }
        if rules.needs_pull_request && self.config.queue.branches.is_some() {
            found.stops(
                "the base's rules ask for reviews or statuses, which a branch cannot have",
                "put `[queue] label` in the place of `branches`, and open pull requests",
            );
        }
        if rules.needs_linear_history == Some(true) && self.method == Method::Merge {
            found.stops(
                "the base takes no merge commit",
                "set `[merge] method` to squash or rebase",
            );
        } else if rules.methods.as_ref().is_some_and(|allowed| !allowed.contains(&self.method)) {
            found.limits(
                &format!(
                    "the forge does not allow the method `{}`, which a push would use",
                    self.method
                ),
                "set `[merge] method` to one that it allows",
            );
        }
        match rules.needs_signed_commits {
            _ if self.signs_commits => {}
            Some(true) => found.stops(
                "the base takes only signed commits, and git here does not sign",
                &or_by_forge("set commit.gpgSign and user.signingKey"),
            ),
            Some(false) => {}
            None => found.limits(
                "this token cannot tell whether the base takes only signed commits",
                &or_by_forge("if it does, set commit.gpgSign and user.signingKey"),
            ),
        }
    }

    fn test_merge(&self, rules: &BranchRules, found: &mut Diagnoses) {
        if let Some((problem, remedy)) = rules.merge_refusal(self.method) {
            found.stops(&problem, &remedy);
        }
        if rules.needs_up_to_date == Some(true) {
            found.limits(
                "the base takes only a branch that is up to date, so each landing makes the others wait for an update",
                "turn that rule off: the queue tests the tree that lands",
            );
        }
        if rules.needs_signed_commits == Some(true) {
            found.limits(
                "the base takes only signed commits, so a pull request that the forge will not sign is held back",
                "see that the forge signs its merges by this method",
            );
        }
        let unknown = [
            (rules.may_merge.is_none(), "lets its account merge"),
            (rules.methods.is_none(), "allows this method"),
            (rules.needs_up_to_date.is_none(), "takes only a branch that is up to date"),
            (rules.needs_signed_commits.is_none(), "takes only signed commits"),
        ];
        let unknown: Vec<&str> = unknown.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        if !unknown.is_empty() {
            found.limits(
                &format!("this token cannot tell whether the base {}", unknown.join(", or ")),
                "look at the branch's protection; docs/forges.md lists the settings that this token takes at their strictest",
            );
        }
    }
}

impl Diagnoses {
    fn stops(&mut self, message: &str, remedy: &str) {
        self.is_stopped = true;
        self.add(self.when_stopped, message, remedy);
    }

    fn limits(&mut self, message: &str, remedy: &str) {
        self.add(Health::Limited, message, remedy);
    }

    fn add(&mut self, health: Health, message: &str, remedy: &str) {
        let message = message.to_owned();
        let remedy = Some(remedy.to_owned());
        self.list.push(Diagnosis { part: Part::Landing, health, message, remedy });
    }
}

/// Says which conflicts the policy would resolve, were it not the forge that merges.
pub(super) fn unresolved_by_forge(config: &Config, has_merge_rules: bool) -> Option<Diagnosis> {
    let mut unused: Vec<String> =
        config.resolve.keys().map(|it| format!("`resolve.{it}`")).collect();
    if has_merge_rules && config.merge.attributes {
        unused.push("the merge rules in .gitattributes".to_owned());
    }
    if config.queue.land != LandBy::Forge || unused.is_empty() {
        return None;
    }
    Some(Diagnosis {
        part: Part::Config,
        health: Health::Limited,
        message: format!(
            "the forge merges without {}, so such a change is held back as a conflict",
            unused.join(" and ")
        ),
        remedy: Some(
            "to have those conflicts resolved, land by a push; docs/conflicts.md has the steps"
                .to_owned(),
        ),
    })
}

/// What the base asks of a pull request, as the rest of a sentence.
fn summary(rules: &BranchRules) -> String {
    let approvals = (rules.approvals > 0).then(|| count(rules.approvals, "approval", "approvals"));
    let statuses = rules.required_checks.iter().map(|name| format!("the status `{name}`"));
    match Vec::from_iter(approvals.into_iter().chain(statuses)).join(" and ") {
        _ if !rules.is_protected => "is not protected".to_owned(),
        needs if needs.is_empty() => "is protected".to_owned(),
        needs => format!("is protected, and needs {needs}"),
    }
}
