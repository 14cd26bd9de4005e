//! `vote` checks a pull request's landing tree and posts a review of it. `votes` counts those reviews.

use schemars::JsonSchema;
use serde::Serialize;

use super::gates::publish_merges;
use crate::engine::{
    CheckOptions, Checker, Commands, Inputs, Invocation, Resolver, SavedReport, Selection, Source,
    VoteCounter, strangers, trust,
};
use crate::events::{Note, Stage};
use crate::forge::Forge;
use crate::model::blame::Against;
use crate::model::{
    ChangeName, ChangeResult, CheckResult, Conclude, Conclusion, Conditions, FileStat, Findings,
    PullRequest, Pulls, Readiness, ReviewKind, VoteRecord, VoterName, diff_line, diff_size,
};
use crate::text::{self, escape_markdown};
use crate::{Error, Result};

/// This leaves room in a comment for the rest of the review, even if each character must be escaped.
const MAX_MESSAGE_BYTES: usize = 4_000;
/// A review must fit in a comment, whatever a saved report holds.
const MAX_LISTED: usize = 40;

/// The vote that the user wants to cast.
pub struct VoteRequest {
    pub source: Source,
    pub change: ChangeName,
    pub checks: CheckOptions,
    pub veto: bool,
    /// Which of the bots that share the account is voting.
    pub name: Option<VoterName>,
    pub message: Option<String>,
    /// Another job's report, whose verdicts are taken in place of running checks.
    pub report: Option<SavedReport>,
    pub dry_run: bool,
}

/// The result of `vote`: what the checks said of one pull request, and the vote that came of it.
pub struct VoteResult {
    pub findings: Findings,
    /// There is none if the tree did not pass.
    pub vote: Option<CastVote>,
}

/// A vote that was posted, or that a dry run would have posted.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CastVote {
    pub veto: bool,
    /// This is false in a dry run, which does not ask whose the token is either.
    pub posted: bool,
    pub account: Option<String>,
    #[serde(rename = "as")]
    pub name: Option<VoterName>,
    /// The review, without its hidden first line.
    pub text: String,
    /// The files that the change lands, unless it conflicts.
    #[serde(skip)]
    pub files: Option<Vec<FileStat>>,
}

/// The result of `votes`: how near each pull request is to landing.
pub struct VoteCountResult {
    pub findings: Findings,
    /// How near each change of `findings` is to landing, in the same order.
    pub readiness: Vec<Readiness>,
}

/// The forge, pull request and account that a vote will be posted with. They are looked up before
/// the checks run, so that a bad token fails early.
struct PendingVote<'a> {
    forge: Box<dyn Forge + 'a>,
    pull: PullRequest,
    account: String,
}

pub fn vote(invocation: &Invocation<'_>, request: &VoteRequest) -> Result<VoteResult> {
    let VoteRequest { source, change, checks, .. } = request;
    if request.message.as_ref().is_some_and(|message| message.len() > MAX_MESSAGE_BYTES) {
        let cause = format!("the message is longer than {MAX_MESSAGE_BYTES} bytes");
        return Err(Error::limit(cause, "shorten it"));
    }
    let number = change.pull().ok_or_else(|| not_a_pull(&change.id()))?;
    let selection = Selection::Named(vec![change.clone()]);
    invocation.attempt(source.offline, |workspace| {
        let inputs = Inputs::open(workspace, source, &selection)?;
        trust::require_base_policy(&inputs, source, checks)?;
        let base = inputs.base.tip;
        let mut changes = inputs.require_changes(workspace, &selection)?.list;
        let pending =
            if request.dry_run { None } else { Some(PendingVote::new(&inputs, number, request)?) };
        changes[0].title = pending.as_ref().map(|pending| pending.pull.title.clone());
        if !request.veto && request.report.is_none() {
            let known = pending.as_ref().map(|it| Pulls::from([(number, it.pull.clone())]));
            strangers::mark(workspace, &inputs, &mut changes, known.as_ref())?;
        }
        let resolver = Resolver { workspace, inputs: &inputs, options: checks };
        let mut merger = resolver.merger();
        // Neither a veto nor a vote from a report runs anything.
        if request.veto || request.report.is_some() {
            workspace.resolutions.borrow(request.report.as_ref().map_or(&[], |it| &it.resolutions));
            merger = inputs.merger;
        }
        let merges = merger.merge_alone(base, &changes)?;
        let mut findings = publish_merges(workspace, inputs.conditions(), &merges)?;

        let tree = findings.changes[0].tree();
        if let Some(tree) = tree
            && !request.veto
        {
            if let Some(saved) = &request.report {
                findings.changes[0].checks =
                    trust::require_passes(saved, &inputs, &changes, &[tree], false)?.concat();
                findings.conditions.policy = saved.policy.clone();
            } else {
                let checker =
                    Checker::new(workspace, &inputs, checks.choose(&inputs.policy, None)?, checks)?;
                findings.conditions = checker.describe(findings.conditions);
                findings = checker.check_and_blame(findings, &merges.candidates, Against::Base)?;
            }
        }
        let findings = workspace.publish(findings);
        if !request.veto && findings.conclusion() != Conclusion::Pass {
            return Ok(VoteResult { findings, vote: None });
        }

        let result = &findings.changes[0];
        let files = tree.map(|tree| workspace.scratch.file_stats(base.tree, tree)).transpose()?;
        let text = review(request, &findings.conditions, result, files.as_deref());
        if let Some(pending) = &pending {
            pending.post(&inputs, request, result, &text)?;
        }
        let veto = request.veto;
        let name = request.name.clone();
        let posted = pending.is_some();
        let account = pending.map(|pending| pending.account);
        Ok(VoteResult {
            findings,
            vote: Some(CastVote { veto, posted, account, name, text, files }),
        })
    })
}

/// Counts the votes that still hold. `min` overrides the number of approvals that the policy needs.
pub fn votes(
    invocation: &Invocation<'_>,
    source: &Source,
    selection: &Selection,
    min: Option<usize>,
) -> Result<VoteCountResult> {
    invocation.attempt(source.offline, |workspace| {
        let inputs = Inputs::open(workspace, source, selection)?;
        let forge = inputs.forge.require_client()?;
        let mut changes = inputs.require_changes(workspace, selection)?;
        let mut pulls = Vec::new();
        for change in &mut changes.list {
            let number = change.pull.ok_or_else(|| not_a_pull(&change.id))?;
            let listed = changes.pulls.as_mut().and_then(|pulls| pulls.remove(&number));
            let pull = listed.map_or_else(|| inputs.finder().open_pull(&*forge, number), Ok)?;
            change.title = Some(pull.title.clone());
            pulls.push(pull);
        }
        let base = inputs.base.tip;
        let rules = &inputs.policy.config.votes;
        let results =
            inputs.merger.with(Commands::Assumed).merge_alone(base, &changes.list)?.results;
        let findings = workspace.publish(Findings::new(inputs.conditions(), results));

        let counter = VoteCounter::new(&*forge, rules, inputs.merger, base);
        let needed = min.or(rules.min).unwrap_or(1);
        workspace.observer.stage(Stage::CountingVotes, pulls.len());
        let count = |(result, pull): (&ChangeResult, &PullRequest)| {
            workspace.observer.advance(1);
            counter.readiness(pull, result.change.head, result.tree(), needed)
        };
        let readiness = findings.changes.iter().zip(&pulls).map(count).collect::<Result<_>>()?;
        Ok(VoteCountResult { findings, readiness })
    })
}

impl<'a> PendingVote<'a> {
    fn new(inputs: &Inputs<'a>, number: u64, request: &VoteRequest) -> Result<Self> {
        let forge = inputs.forge.require_client()?;
        // A local branch of the same name could hold any policy.
        if inputs.base.remote() != inputs.remotes.main.as_deref() {
            return Err(Error::base(
                format!("the base `{}` is not a branch of the forge's remote", inputs.base.name),
                "leave --base out, or write it as in `--base origin/release`",
            ));
        }
        let pull = inputs.finder().open_pull(&*forge, number)?;
        let account = forge.account()?;
        if account.eq_ignore_ascii_case(&pull.author) {
            return Err(Error::usage(
                format!("{account} is the author of #{number}, whose vote is not counted"),
                "vote with the token of another account",
            ));
        }
        if !forge.can_push()? {
            inputs.merger.observer.note(Note::VoterCannotWrite(&account));
        }
        let shared = &inputs.policy.config.votes.shared_accounts;
        if request.name.is_some() && !shared.iter().any(|it| it.eq_ignore_ascii_case(&account)) {
            inputs.merger.observer.note(Note::AccountNotShared(&account));
        }
        Ok(Self { forge, pull, account })
    }

    fn post(
        &self,
        inputs: &Inputs<'_>,
        request: &VoteRequest,
        result: &ChangeResult,
        text: &str,
    ) -> Result<()> {
        let base = inputs.base.tip;
        let head = result.change.head;
        let tree = result.tree();
        let record = VoteRecord {
            account: self.account.clone(),
            name: request.name.clone(),
            pull: self.pull.number,
            branch: inputs.base.branch_name()?.to_owned(),
            base: base.commit,
            head,
            method: inputs.merger.method,
            tree,
            patch: tree.map(|tree| inputs.merger.patch_digest(base, head, tree)).transpose()?,
        };
        // A veto outlives a push, so for that it does not matter where the head is.
        if !request.veto {
            inputs.finder().confirm_head(&*self.forge, record.pull, head)?;
        }
        let kind = if request.veto { ReviewKind::RequestForChanges } else { ReviewKind::Approval };
        self.forge.post_review(record.pull, head, kind, &record.to_body(text))
    }
}

/// Writes the part of a vote that a person reads.
fn review(
    request: &VoteRequest,
    conditions: &Conditions,
    result: &ChangeResult,
    files: Option<&[FileStat]>,
) -> String {
    let kind = if request.veto { "Veto" } else { "Approval" };
    let by =
        request.name.as_ref().map(|name| format!(" by {}", escape_markdown(&name.to_string())));
    let mut blocks = vec![format!("**{kind}{}** (landgate)", by.unwrap_or_default())];
    let said = request.message.iter().flat_map(|message| message.lines()).map(str::trim);
    blocks.extend(
        said.filter(|line| !line.is_empty()).map(|line| format!("> {}", escape_markdown(line))),
    );

    let Conditions { base, method, .. } = conditions;
    let tree = result.tree().map_or("none: it conflicts".into(), |tree| format!("`{tree}`"));
    let head = result.change.head;
    let name = escape_markdown(text::short_ref(&base.name));
    blocks.push(format!(
        "- Landing tree: {tree}\n- Head: `{head}`\n- Base: {name} at `{}`\n- Method: {method}",
        base.tip.commit
    ));
    if !result.checks.is_empty() {
        let source = if request.report.is_some() { ", as a saved report shows" } else { "" };
        blocks.push(format!("These checks pass on that tree{source}:"));
        blocks.push(text::first_lines(result.checks.iter().map(passed).collect(), MAX_LISTED));
    }
    if let Some(files) = files {
        let lines = files.iter().map(|file| text::escape_controls(&diff_line(file))).collect();
        let list = text::fenced("text", &text::first_lines(lines, MAX_LISTED));
        let size = diff_size(files);
        blocks.push(if files.is_empty() {
            format!("It lands {size}.")
        } else {
            format!("It lands {size}:\n\n{list}")
        });
    }
    blocks.join("\n\n")
}

fn passed(check: &CheckResult) -> String {
    let tests = check.tests.as_ref().map(|tests| text::count(tests.total, "test", "tests") + ", ");
    let name = escape_markdown(&format!("{:.80}", check.name));
    let time = text::duration(check.seconds);
    let flaky = if check.flaky { ", flaky" } else { "" };
    match &check.signed_by {
        Some(signer) => {
            format!("- {name}: signed by {}", escape_markdown(&format!("{signer:.80}")))
        }
        None => format!("- {name}: {}{time}{flaky}", tests.unwrap_or_default()),
    }
}

fn not_a_pull(typed: &str) -> Error {
    let message = format!("`{typed}` is no pull request, so it has no votes");
    Error::change(message, "name a pull request by its number or its URL")
}

impl Conclude for VoteResult {
    fn conclusion(&self) -> Conclusion {
        if self.vote.is_some() { Conclusion::Pass } else { self.findings.conclusion() }
    }
}

/// A pull request that conflicts counts as in the gates. If every one is left out, none is ready.
impl Conclude for VoteCountResult {
    fn conclusion(&self) -> Conclusion {
        let mut merged =
            self.findings.changes.iter().zip(&self.readiness).filter(|(it, _)| it.tree().is_some());
        if self.findings.counted().next().is_none() || merged.any(|(_, it)| !it.is_ready()) {
            return Conclusion::Finding;
        }
        self.findings.conclusion()
    }
}
