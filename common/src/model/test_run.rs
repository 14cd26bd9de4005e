//! What a runner said of each test, and whose each failure is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tests of one run of a check, as its JUnit files tell them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestRun {
    /// The tests that ran, so not the skipped ones.
    pub total: usize,
    /// The `classname::name` of each skipped test.
    #[serde(default)]
    pub skipped_ids: BTreeSet<String>,
    pub failures: Vec<Failure>,
    pub passed: BTreeSet<String>,
    /// Maps the id of each test that has a namesake to the `classname::name` that they share.
    pub namesakes: BTreeMap<String, String>,
    /// The tests that the policy's `quarantine` lists, whether they failed or not.
    pub quarantined: BTreeSet<String>,
    /// Maps each id in `quarantine` that fits several tests to their ids.
    pub ambiguous: BTreeMap<String, Vec<String>>,
    /// Only quarantined tests failed, and the runner ended as it does after failing tests.
    pub is_excusable: bool,
    /// The tests that this run lacks, if it failed, and that an earlier run on the same tree had.
    pub not_reached: BTreeSet<String>,
    /// The runner itself retried a test until it passed.
    pub flaky: bool,
    /// The tests that have both failed and passed on this tree.
    pub flaky_tests: BTreeSet<String>,
    /// Those of them that did both just now, by way of a retry. A reused result has none.
    #[serde(skip)]
    pub retried_tests: BTreeSet<String>,
    pub harness: Vec<SharedFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// `classname::name`, or more if that does not tell it from another test.
    pub id: String,
    /// Its file, its enclosing suites and its class.
    pub group: String,
    /// The first lines of what it said.
    pub lines: Vec<String>,
}

impl TestRun {
    pub fn failed_ids(&self) -> impl Iterator<Item = String> {
        self.failures.iter().map(|failure| failure.id.clone())
    }

    /// Notes the tests that went the other way in an `earlier` run on the same tree, or ran only then.
    pub fn compare_with(&mut self, earlier: &Self) {
        if !self.failures.is_empty() {
            self.not_reached.extend(self.lacks_of_tree(earlier));
        }
        let mended = earlier.failed_ids().filter(|id| self.passed.contains(id));
        let broken = self.failed_ids().filter(|id| earlier.passed.contains(id));
        let flaky: Vec<String> = mended.chain(broken).chain(earlier.flaky_tests.clone()).collect();
        self.flaky_tests.extend(flaky);
    }

    /// Whether tests have failed, and the policy's `quarantine` lists each of them.
    pub fn fails_only_in_quarantine(&self) -> bool {
        let is_listed = |failure: &Failure| self.quarantined.contains(&failure.id);
        !self.failures.is_empty() && self.failures.iter().all(is_listed)
    }

    /// Whether a test with this id ran.
    pub fn has(&self, id: &str) -> bool {
        self.passed.contains(id) || self.failures.iter().any(|failure| failure.id == id)
    }

    /// The tests of `other` that did not run here.
    pub fn lacks(&self, other: &Self) -> Vec<String> {
        let [here, there] = [self.ids(), other.ids()];
        // A test gets another id when its namesake comes or goes.
        let mut with_new_id: HashMap<&str, usize> = HashMap::new();
        for id in here.difference(&there) {
            *with_new_id.entry(self.plain_id(id)).or_default() += 1;
        }
        let mut lacking = Vec::new();
        for id in there.difference(&here) {
            if !take_one(&mut with_new_id, other.plain_id(id)) {
                lacking.push(id.to_string());
            }
        }
        lacking
    }

    /// Like `lacks`, but `other` may have broken off, so its tree's earlier runs count too.
    pub fn lacks_of_tree(&self, other: &Self) -> Vec<String> {
        let not_reached = other.not_reached.iter().filter(|id| !self.has(id));
        self.lacks(other).into_iter().chain(not_reached.cloned()).collect()
    }

    /// Takes out of `lacking`, which are tests of `other`, each one that a new test of this run stands in
    /// for. A renamed test keeps its class, and a moved one its name. One that is listed as skipped is neither.
    pub fn without_renamed(&self, lacking: Vec<String>, other: &Self) -> Vec<String> {
        let mut added = other.lacks(self);
        added.retain(|id| !other.not_reached.contains(id));
        let (skipped, mut lacking): (Vec<String>, Vec<String>) =
            lacking.into_iter().partition(|id| self.skipped_ids.contains(other.plain_id(id)));
        let parts: [fn(&str) -> &str; 2] = [|id| split_id(id).1, |id| split_id(id).0];
        for part in parts {
            let mut spare: HashMap<&str, Vec<&String>> = HashMap::new();
            for id in &added {
                spare.entry(part(self.plain_id(id))).or_default().push(id);
            }
            lacking
                .retain(|id| spare.get_mut(part(other.plain_id(id))).and_then(Vec::pop).is_none());
            added = spare.into_values().flatten().cloned().collect();
        }
        lacking.extend(skipped);
        lacking
    }

    /// The name of the test with this id, without the parameters that a runner appends.
    pub fn name_in_source<'a>(&'a self, id: &'a str) -> &'a str {
        let (_, name) = split_id(self.plain_id(id));
        name.split(['[', '(']).next().unwrap_or(name).trim()
    }

    fn ids(&self) -> BTreeSet<&str> {
        let failed = self.failures.iter().map(|failure| &failure.id);
        self.passed.iter().chain(failed).map(String::as_str).collect()
    }

    /// Returns `classname::name` alone.
    fn plain_id<'a>(&'a self, id: &'a str) -> &'a str {
        self.namesakes.get(id).map_or(id, String::as_str)
    }
}

/// Splits an id into what encloses the test, and its own name.
fn split_id(id: &str) -> (&str, &str) {
    id.rsplit_once("::").unwrap_or(("", id))
}

/// Counts `key` down, and tells whether there was one left.
fn take_one<K: Eq + Hash>(counts: &mut HashMap<K, usize>, key: K) -> bool {
    let Some(left @ 1..) = counts.get_mut(&key) else { return false };
    *left -= 1;
    true
}

/// A run, with its failures put down to their owners.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestSummary {
    pub total: usize,
    pub new: Vec<String>,
    /// They failed before the change too.
    pub inherited: Vec<String>,
    /// The check failed before the change too, and these tests ran then and not now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vanished: Vec<String>,
    /// One for each of `new`.
    #[serde(default)]
    pub failures: Vec<Failure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub harness: Vec<SharedFailure>,
    /// They have both failed and passed on this tree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<String>,
    /// They failed, and the policy's `quarantine` lists them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quarantined: Vec<String>,
    #[serde(skip)]
    pub run: Arc<TestRun>,
}

impl TestSummary {
    /// Each failure of `before` excuses one of the same test, and no more.
    pub fn new(run: Arc<TestRun>, before: &TestRun) -> Self {
        let mut excuses: HashMap<(&str, &str), usize> = HashMap::new();
        for failure in &before.failures {
            *excuses.entry((&failure.group, before.plain_id(&failure.id))).or_default() += 1;
        }
        let mut tests = Self {
            total: run.total,
            vanished: run.lacks(before),
            harness: run.harness.clone(),
            flaky: run.flaky_tests.iter().cloned().collect(),
            ..Self::default()
        };
        for failure in &run.failures {
            let id = failure.id.clone();
            if run.quarantined.contains(&id) {
                tests.quarantined.push(id);
            } else if take_one(&mut excuses, (&failure.group, run.plain_id(&failure.id))) {
                tests.inherited.push(id);
            } else {
                tests.new.push(id);
                tests.failures.push(failure.clone());
            }
        }
        Self { run, ..tests }
    }

    /// On a base that passes, one bug explains many tests with one message. It does not explain a message that
    /// moves from test to test.
    pub fn doubt_harness(&mut self) {
        self.harness.retain(|shared| !shared.earlier.is_empty());
    }
}

/// It is no coincidence if this many tests, from more than one group, fail with one message.
const MIN_TESTS: usize = 3;

/// A failure message that several tests share, and that probably comes from the harness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SharedFailure {
    /// The message, with its paths and numbers replaced by placeholders.
    pub signature: String,
    /// The tests that failed with this message in this run.
    pub tests: Vec<String>,
    /// The tests that failed with it in the previous run, if none of them did so again.
    pub earlier: Vec<String>,
}

/// Groups failures by their message. If unrelated tests fail with one message, the cause is probably
/// the harness and not the tests.
pub fn shared_failures(failures: &[Failure], run_before: &[Failure]) -> Vec<SharedFailure> {
    let ids = |failures: &[&Failure]| failures.iter().map(|failure| failure.id.clone()).collect();
    let mut before = by_signature(run_before);
    let suspect = |(signature, failed): (String, Vec<&Failure>)| {
        let groups: BTreeSet<&str> = failed.iter().map(|test| test.group.as_str()).collect();
        let names: BTreeSet<&str> = failed.iter().map(|test| test.id.as_str()).collect();
        let earlier = before
            .remove(&signature)
            .filter(|earlier| earlier.iter().all(|test| !names.contains(test.id.as_str())))
            .unwrap_or_default();
        let is_spread = failed.len() >= MIN_TESTS && groups.len() > 1;
        (is_spread || !earlier.is_empty()).then(|| SharedFailure {
            signature,
            tests: ids(&failed),
            earlier: ids(&earlier),
        })
    };
    by_signature(failures).into_iter().filter_map(suspect).collect()
}

fn by_signature(failures: &[Failure]) -> BTreeMap<String, Vec<&Failure>> {
    let mut groups: BTreeMap<String, Vec<&Failure>> = BTreeMap::new();
    for failure in failures {
        if let Some(signature) = signature(&failure.lines) {
            groups.entry(signature).or_default().push(failure);
        }
    }
    groups
}

/// Returns a failure's message without the parts that vary. It returns `None` for what any failing
/// test might say, since all assertions look alike without their values.
fn signature(lines: &[String]) -> Option<String> {
    // Rust says where it panicked before it says why.
    let line = lines.iter().find(|line| !line.contains(" panicked at "))?;
    let lower = line.to_lowercase();
    let is_assertion = lower.contains("assert")
        || lower
            .split(|c: char| !c.is_alphabetic())
            .any(|word| matches!(word, "expect" | "expected"));
    let is_generic = matches!(lower.trim(), "failed" | "failure" | "error" | "test failed");
    (!is_assertion && !is_generic)
        .then(|| line.split_whitespace().map(normalised).collect::<Vec<_>>().join(" "))
}

fn normalised(word: &str) -> String {
    if word.contains(['/', '\\']) {
        return "<path>".to_owned();
    }
    let is_inside = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    let part = |part: &str| {
        let name = part.trim_end_matches(|c| !is_inside(c));
        let varies = name.contains(|c: char| c.is_ascii_digit());
        format!("{}{}", if varies { "<n>" } else { name }, &part[name.len()..])
    };
    word.split_inclusive(|c| !is_inside(c)).map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_is_taken_out_and_assertions_have_no_signature() {
        let of = |text: &str| signature(&text.lines().map(str::to_owned).collect::<Vec<_>>());
        assert_eq!(
            of("thread 'a' panicked at a.rs:1\njob 3fa9-c1e: no '/tmp/x1' at port=80").unwrap(),
            "job <n>: no <path> at port=<n>"
        );
        assert_eq!(of("unexpected EOF").unwrap(), "unexpected EOF");
        for plain in ["assert 1 == 2", "expected:<1> but was:<2>", "test failed", ""] {
            assert_eq!(of(plain), None, "{plain}");
        }
    }
}
