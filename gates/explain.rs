//! Puts conflicts and check results into words, the same way for every command: the clauses of the
//! first line, the rows, and the advice on what to do next.

use anstream::adapter::strip_str;
use landgate_common::engine::Effort;
use landgate_common::model::blame::Against;
use landgate_common::model::{
    Change, ChangeId, ChangeResult, ChangeStatus, CheckResult, Conclude, Conclusion, Conditions,
    Findings, Method, QueueEntry, SharedFailure, TestSummary, TreeId, Verdict, WaitReason,
};
use landgate_common::text::{count, duration, first_few, short_ref};

use crate::next::{Next, shell_line};
use crate::view::{Block, Fact, Row, RowOrder, Tone, View};

pub const LANDS_NOTHING: &str = "lands nothing";
pub const NO_VERDICT: &str = "no verdict";
pub const RESOLVABLE: &str = "resolvable";
pub const REUSED: &str = "reused";

/// This many logs of a run are quoted. The rest are only named.
const QUOTED_LOGS: usize = 3;
/// A check's failing tests are quoted until their messages have taken this many bytes.
const QUOTED_BYTES: usize = 400;
const QUOTED_TESTS: usize = 5;

/// The ids of the changes that count towards the outcome and are `wanted`.
pub fn ids(findings: &Findings, wanted: impl Fn(&ChangeResult) -> bool) -> Vec<&str> {
    findings.counted().filter(|result| wanted(result)).map(|result| &*result.change.id).collect()
}

pub fn passing(findings: &Findings) -> Vec<&str> {
    ids(findings, |result| result.verdict() == Verdict::Pass)
}

/// The first line for a plan whose every step was checked.
pub fn answer_by_steps(findings: &Findings) -> Vec<String> {
    let total = findings.counted().count();
    let passed = passing(findings).len();
    let main = if findings.tree.is_some() {
        format!("{passed} of {}", count(total, "step passes", "steps pass"))
    } else {
        let measured = passed + ids(findings, |result| result.verdict() == Verdict::Fail).len();
        format!("the plan stops after {measured} of {} measured", count(total, "step", "steps"))
    };
    with_problems(main, findings)
}

/// `main`, and then the clauses of [`problems`].
pub fn with_problems(main: String, findings: &Findings) -> Vec<String> {
    [vec![main], problems(findings)].concat()
}

/// Clauses that say who is to blame, who was not measured, and who conflicts.
pub fn problems(findings: &Findings) -> Vec<String> {
    let is_base_red = Verdict::of(&findings.base_checks) == Verdict::Fail;
    let clauses = [
        is_base_red.then(|| "the base fails already".to_owned()),
        clause(findings, Verdict::Fail, "fails", "fail"),
        clause(findings, Verdict::Unmeasured, "was not measured", "were not measured"),
        conflicts(findings),
    ];
    clauses.into_iter().flatten().collect()
}

pub fn conflicts(findings: &Findings) -> Option<String> {
    clause(findings, Verdict::Conflict, "conflicts", "conflict")
}

/// Names the changes with `verdict`, and ends in the verb that fits their number.
pub fn clause(findings: &Findings, verdict: Verdict, one: &str, several: &str) -> Option<String> {
    let name = |result: &ChangeResult| {
        let suspects = result.suspects.iter().chain([&result.change.id]);
        suspects.map(ChangeId::label).collect::<Vec<_>>().join(" or ")
    };
    let named = findings.counted().filter(|it| it.verdict() == verdict && !it.is_inherited());
    let names: Vec<String> = named.map(name).collect();
    let verb = if names.len() == 1 { one } else { several };
    (!names.is_empty()).then(|| format!("{} {verb}", first_few(&names)))
}

/// The usual view: a row for each change, the base's problems, and what the checks cost.
pub fn view(findings: &Findings, answer: Vec<String>, against: Against, next: String) -> View {
    let view = view_with(findings, answer, Rows::new(against).all(findings), next);
    let order = if against == Against::Base { RowOrder::FindingsFirst } else { RowOrder::Steps };
    view.in_order(order).with_footer(cost(findings.checks()))
}

/// A view with these `rows`, and below them the base's problems.
pub fn view_with(findings: &Findings, answer: Vec<String>, rows: Vec<Row>, next: String) -> View {
    let mut view = View::new(answer, rows, next).about(findings);
    for check in findings.base_checks.iter().filter(|check| check.verdict != Verdict::Pass) {
        view.footer.push(Fact::prose("base", check.ending()));
        if let Some(log) = &check.log {
            view.footer.push(Fact::exact("", format!("log {log}")));
        }
    }
    view
}

/// The final tree gets a row of its own, since its failure is the plan's and not the last step's.
pub fn plan_view(findings: &Findings, tree: TreeId, last: &ChangeResult, next: String) -> View {
    let verdict = match last.verdict() {
        Verdict::Pass => "passes",
        Verdict::Fail if last.is_inherited() => "fails, and so does the base",
        Verdict::Fail => "fails",
        _ => "was not measured",
    };
    let answer =
        format!("the plan of {} {verdict}", count(findings.counted().count(), "change", "changes"));
    let mut checked = Rows::new(Against::Base);
    let step = |result: &ChangeResult| {
        if result.change == last.change {
            Row::new(
                last.change.label(),
                if last.is_empty() { "empty" } else { "merges" },
                Tone::Plain,
            )
        } else {
            checked.of(result)
        }
    };
    let mut rows: Vec<Row> = findings.changes.iter().map(step).collect();
    let whole = checked.starting_with(Some(format!("tree {}", tree.short())), last);
    rows.insert(0, Row { label: "plan".to_owned(), ..whole });
    view_with(findings, vec![answer], rows, next)
        .in_order(RowOrder::Steps)
        .with_footer(cost(findings.checks()))
}

/// Says how many of `checks` were run, for how long, and how many were reused.
pub fn cost<'c>(checks: impl Iterator<Item = &'c CheckResult>) -> Option<Fact> {
    let (reused, run): (Vec<_>, Vec<_>) = checks.partition(|check| check.cached);
    let seconds = run.iter().fold(0.0, |sum, check| sum + check.seconds);
    let mut parts = Vec::new();
    if !run.is_empty() {
        parts.push(format!("{} run in {}", run.len(), duration(seconds)));
    }
    if !reused.is_empty() {
        parts.push(format!("{} reused", reused.len()));
    }
    (!parts.is_empty()).then(|| Fact::prose("checks", parts.join(", ")))
}

/// Says the same of a search, which runs more checks than its findings keep.
pub fn effort(Effort { run, reused }: Effort) -> Option<Fact> {
    (run + reused > 0).then(|| Fact::prose("checks", format!("{run} run, {reused} reused")))
}

/// Makes the rows of one view, and counts the logs that they have quoted.
pub struct Rows {
    against: Against,
    quotes_left: usize,
    /// The advice on conflicts that has been given, which is not repeated.
    advice: Vec<String>,
}

impl Rows {
    pub fn new(against: Against) -> Self {
        Self { against, quotes_left: QUOTED_LOGS, advice: Vec::new() }
    }

    pub fn all(mut self, findings: &Findings) -> Vec<Row> {
        findings.changes.iter().map(|result| self.of(result)).collect()
    }

    pub fn of(&mut self, result: &ChangeResult) -> Row {
        let is_checked_empty = result.is_empty() && !result.checks.is_empty();
        let row = self.starting_with(is_checked_empty.then(|| LANDS_NOTHING.to_owned()), result);
        row.with_detail(result.is_left_out().then(|| "left out".to_owned()))
    }

    /// A row whose detail is `phrase`, and then the conflict or what the checks said.
    pub fn starting_with(&mut self, phrase: Option<String>, result: &ChangeResult) -> Row {
        let (status, tone) = match result.verdict() {
            Verdict::Conflict => ("conflict", Tone::Warning),
            Verdict::Pass => ("passes", Tone::Good),
            Verdict::Fail if result.is_inherited() => ("fails", Tone::Warning),
            Verdict::Fail => ("fails", Tone::Bad),
            Verdict::Unmeasured => (NO_VERDICT, Tone::Warning),
            Verdict::Skipped if result.tree().is_none() => ("not reached", Tone::Plain),
            Verdict::Skipped if result.is_empty() => ("empty", Tone::Plain),
            Verdict::Skipped => ("merges", Tone::Plain),
        };
        let conflict = result.conflict().and_then(|conflict| match conflict.paths[..] {
            [] => conflict.reason.lines().next().map(str::to_owned),
            _ => Some(first_few(&conflict.paths)),
        });
        let mut row = Row::new(result.change.label(), status, tone)
            .with_detail(phrase)
            .with_detail(conflict)
            .with_detail(resolved(result));
        if let Some(conflict) = result.conflict() {
            if conflict.is_resolvable() {
                row.detail.push(RESOLVABLE.to_owned());
            }
            if let Some(resolver) = &conflict.resolver {
                self.add_problem(resolver, &mut row);
                if resolver.verdict == Verdict::Unmeasured {
                    let remedy = resolver.remedy.iter().map(|it| format!("remedy: {it}"));
                    row.blocks.extend(remedy.map(Block::Prose));
                }
            }
            for advice in &conflict.advice {
                if !self.advice.contains(advice) {
                    self.advice.push(advice.clone());
                    row.blocks.push(Block::Prose(advice.clone()));
                }
            }
        }
        self.with_checks(row, &result.checks)
    }

    /// The row of a change that conflicts with the base.
    pub fn of_conflict(&mut self, result: &ChangeResult) -> Row {
        self.starting_with(Some(partners(result, &[])), result)
    }

    /// The row of a tree that is no one change's, and that has not passed.
    pub fn of_checks(&mut self, label: String, checks: &[CheckResult]) -> Row {
        let row = match Verdict::of(checks) {
            Verdict::Fail => Row::new(label, "fails", Tone::Bad),
            _ => Row::new(label, NO_VERDICT, Tone::Warning),
        };
        self.with_checks(row, checks)
    }

    fn with_checks(&mut self, mut row: Row, checks: &[CheckResult]) -> Row {
        for check in checks {
            if check.verdict != Verdict::Pass {
                self.add_problem(check, &mut row);
            }
            row.detail.extend(remarks(check));
        }
        let is_reused = !checks.is_empty() && checks.iter().all(|check| check.cached);
        row.with_detail(is_reused.then(|| REUSED.to_owned()))
    }

    fn add_problem(&mut self, check: &CheckResult, row: &mut Row) {
        row.detail.push(
            check.ending()
                + match self.against {
                    _ if !check.inherited => "",
                    Against::Base => ", as on the base",
                    Against::StepBefore => ", as before it",
                },
        );
        let summary = check.tests.as_ref().and_then(test_summary);
        // The messages of failing tests say more than the log, unless a runner has none to give.
        let mut failures = check.tests.iter().flat_map(|tests| &tests.failures);
        let has_message = failures.any(|it| it.lines.first().is_some_and(|it| it != "test failed"));
        row.detail.extend(summary);
        row.blocks.extend(check.tests.iter().flat_map(test_failures));
        if !check.inherited && !has_message && self.quotes_left > 0 && !check.excerpt.is_empty() {
            self.quotes_left -= 1;
            row.blocks.push(Block::Quote(check.excerpt.clone()));
        }
        let Some(log) = &check.log else { return };
        row.blocks.push(Block::Text(format!("log {log}")));
        // The remedy for an unmeasured check ends the whole output.
        if check.verdict == Verdict::Fail
            && let Some(remedy) = &check.remedy
        {
            row.blocks.push(Block::Prose(format!("remedy: {remedy}")));
        }
    }
}

/// Names the paths whose conflicts were resolved for a change.
pub fn resolved(ChangeResult { resolved, .. }: &ChangeResult) -> Option<String> {
    let is_done = !resolved.is_empty() && resolved.assumed.is_none();
    is_done.then(|| format!("resolved {}", first_few(&resolved.paths)))
}

/// The row of a change in the queue.
pub fn queue_row(entry: &QueueEntry, held: &mut Rows) -> Row {
    let result = &entry.result();
    let (status, tone, detail) = match &entry.status {
        ChangeStatus::Lands(_) => ("can land", Tone::Good, None),
        ChangeStatus::Landed { commit, .. } => {
            ("landed", Tone::Good, Some(format!("as {}", commit.short())))
        }
        ChangeStatus::LandedEarlier(commit) => {
            ("landed", Tone::Plain, Some(format!("earlier, as {}", commit.short())))
        }
        ChangeStatus::Empty(_) => ("empty", Tone::Plain, Some(LANDS_NOTHING.to_owned())),
        ChangeStatus::Waits(reason) => {
            let mut row = Row::new(result.change.label(), "waits", Tone::Warning);
            // These are rare, and nothing else in the output says how to get past them.
            if matches!(
                reason,
                WaitReason::LandsNothing(_)
                    | WaitReason::ContainsDropped(_)
                    | WaitReason::EditsProtected(_)
                    | WaitReason::LosesTests(_)
                    | WaitReason::Paused(_)
            ) {
                row.blocks.extend(reason.remedy().map(|it| Block::Prose(format!("remedy: {it}"))));
            }
            return row.with_detail([reason.to_string()]);
        }
        ChangeStatus::Held { with, .. } => {
            return held.starting_with(with.as_ref().map(|with| partners(result, with)), result);
        }
    };
    let detail =
        detail.into_iter().chain(resolved(result)).chain(result.checks.iter().flat_map(remarks));
    Row::new(result.change.label(), status, tone).with_detail(detail)
}

/// What a run of these `changes` is called.
pub fn subject(changes: &[ChangeId]) -> String {
    if changes.is_empty() { "the base".to_owned() } else { ChangeId::labels(changes) }
}

/// Says what a change fails or conflicts with.
pub fn partners(result: &ChangeResult, with: &[ChangeId]) -> String {
    match with {
        [] if result.conflict().is_some() => "with the base".to_owned(),
        [] => "alone".to_owned(),
        _ => format!("with {}", ChangeId::labels(with)),
    }
}

/// What is worth saying of a check even if it passes: that it is flaky, that failures were excused, or
/// who signed its pass.
pub fn remarks(check: &CheckResult) -> Vec<String> {
    let named = |ids: &Vec<String>| (!ids.is_empty()).then(|| first_few(ids));
    let name = &check.name;
    let tests = check.tests.as_ref();
    let flaky_tests = tests.and_then(|it| named(&it.flaky)).map(|ids| format!(" in {ids}"));
    let flaky = check.flaky.then(|| format!("{name} is flaky{}", flaky_tests.unwrap_or_default()));
    let excused = tests.and_then(|it| named(&it.quarantined));
    let excused = excused.map(|ids| format!("{ids} failed in quarantine"));
    let signed = check.signed_by.as_ref().map(|signer| format!("{name} signed by {signer}"));
    [flaky, excused, signed].into_iter().flatten().collect()
}

fn test_summary(tests: &TestSummary) -> Option<String> {
    let new = tests.new.len();
    let inherited = tests.inherited.len();
    let newly = if inherited > 0 { format!(", {new} newly") } else { String::new() };
    let total = count(tests.total, "test", "tests");
    let vanished = match tests.vanished.len() {
        0 => String::new(),
        number => format!(", and {} no longer", count(number, "runs", "run")),
    };
    let failed = new + inherited;
    (failed > 0).then(|| format!("{failed} of {total} failed{newly}{vanished}"))
}

fn test_failures(tests: &TestSummary) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut quoted: Vec<&Vec<String>> = Vec::new();
    let mut unquoted: Vec<&String> = tests.new.iter().collect();
    for failure in &tests.failures {
        let bytes: usize = quoted.iter().copied().flatten().map(String::len).sum();
        if bytes < QUOTED_BYTES && quoted.len() < QUOTED_TESTS && !quoted.contains(&&failure.lines)
        {
            quoted.push(&failure.lines);
            unquoted.retain(|id| **id != failure.id);
            blocks.push(Block::Text(format!("new: {}", failure.id)));
            blocks.push(Block::Quote(
                failure.lines.iter().map(|it| strip_str(it).to_string()).collect(),
            ));
        }
    }
    let shared = |SharedFailure { signature, tests, earlier }: &SharedFailure| {
        let which = match earlier[..] {
            [] => format!("{} unrelated tests", tests.len()),
            _ => format!("{}, and in the run before {},", first_few(tests), first_few(earlier)),
        };
        format!("the harness is the likely cause: {which} failed with `{signature}`")
    };
    blocks.extend([
        Block::List(unquoted.iter().map(|id| format!("new: {id}")).collect()),
        Block::List(tests.vanished.iter().map(|id| format!("vanished: {id}")).collect()),
        Block::List(tests.inherited.iter().map(|id| format!("inherited: {id}")).collect()),
        Block::List(tests.harness.iter().map(shared).collect()),
    ]);
    blocks
}

/// What to run next if a plan went wrong: `order` if a conflict stopped it and nothing worse happened.
pub fn advice_for_plan(findings: &Findings, next: &Next) -> Option<String> {
    if findings.conclusion() == Conclusion::Conflict && findings.changes.len() > 1 {
        return Some(next.command("order", ids(findings, |_| true)));
    }
    advice(findings)
}

/// What to run next if anything went wrong: the log that tells most, or the way to mend a conflict.
pub fn advice(findings: &Findings) -> Option<String> {
    let problems = findings.checks().filter(|it| !it.inherited && it.verdict != Verdict::Pass);
    match problems.filter_map(|check| check.log.as_deref()).next() {
        Some(log) => Some(shell_line(["less", log])),
        None if passing(findings).is_empty() => advice_for_conflict(findings),
        None => None,
    }
}

pub fn advice_for_conflict(findings: &Findings) -> Option<String> {
    let change = &findings.changes.iter().find(|result| result.conflict().is_some())?.change;
    let command = catch_up(&findings.conditions, change);
    let place = if change.id.is_path() { "in the work tree" } else { "on" };
    Some(match &*change.id {
        "." => format!("{command}  # to mend its conflict"),
        _ => format!("{command}  # {place} {}, to mend its conflict", change.label()),
    })
}

/// The command that brings the base into `change`, in its author's work tree.
pub fn catch_up(Conditions { base, method, uses_jj, .. }: &Conditions, change: &Change) -> String {
    let name = short_ref(&base.name);
    if *uses_jj {
        let is_revision = change.pull.is_none() && !change.id.is_path();
        let branch = if is_revision { &*change.id } else { "@" };
        let rebase = |onto: &str| shell_line(["jj", "rebase", "-b", branch, "-d", onto]);
        return match base.remote() {
            Some(remote) => {
                format!(
                    "jj git fetch && {}",
                    rebase(&format!("{}@{remote}", short_ref(base.own_name())))
                )
            }
            None => rebase(name),
        };
    }
    // A rebase by the queue would drop the merge in which a conflict was resolved.
    let verb = if *method == Method::Rebase { "rebase" } else { "merge" };
    let fetch = if base.remote().is_some() { "git fetch --all && " } else { "" };
    format!("{fetch}{}", shell_line(["git", verb, name]))
}
