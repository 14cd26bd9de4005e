//! Gives each test of a run an id that no other has, and finds the tests that `quarantine` lists.
//!
//! An id is `classname::name`. Many runners allow several tests of that name, so namesakes get the
//! first of these forms that tells them apart:
//!
//! ```text
//! mail > test::connects                    with their file and suites
//! web/junit.xml > mail > test::connects    with the JUnit file too
//! mail > test::connects (2 of 3)           with their place among the namesakes
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::digest::key;
use super::test_run::{Failure, TestRun};

const MAX_ID_CHARS: usize = 1000;

/// One test that ran, as a JUnit file names it.
pub struct TestCase {
    /// The path of that JUnit file.
    pub report: Rc<str>,
    /// The test's file, its enclosing suites and its class, with ` > ` between them.
    pub group: String,
    pub class: String,
    pub name: String,
    /// The first lines of what it said, if it failed.
    pub failure: Option<Vec<String>>,
    /// The runner retried it until it passed.
    pub is_flaky: bool,
}

impl TestCase {
    /// Its possible ids, shortest first.
    fn forms(&self) -> [String; 3] {
        let Self { report, group, class, name, .. } = self;
        [
            format!("{class}::{name}"),
            format!("{group}::{name}"),
            format!("{report} > {group}::{name}"),
        ]
    }
}

/// Makes a run of `cases`. All that the run keeps has been through `mask`, but `quarantine` is
/// compared with the real names too.
pub fn identify(
    cases: Vec<TestCase>,
    quarantine: &[String],
    mask: &dyn Fn(&str) -> String,
) -> TestRun {
    let shown = |text: &str| shortened(mask(text));
    let forms: Vec<[String; 3]> = cases.iter().map(|it| it.forms().map(|it| shown(&it))).collect();
    let ids = unique_ids(&forms);

    let mut run = TestRun { total: cases.len(), ..TestRun::default() };
    for (listed, fitting) in tests_that_fit(quarantine, &cases, &ids) {
        match fitting[..] {
            [] => {}
            [only] => _ = run.quarantined.insert(ids[only].clone()),
            _ => {
                let fitting = fitting.iter().map(|&index| ids[index].clone()).collect();
                run.ambiguous.insert(mask(listed), fitting);
            }
        }
    }
    for ((case, id), [plain, ..]) in cases.into_iter().zip(ids).zip(forms) {
        if id != plain {
            run.namesakes.insert(id.clone(), plain);
        }
        if case.is_flaky {
            run.flaky = true;
            run.flaky_tests.insert(id.clone());
        }
        match case.failure {
            Some(lines) => run.failures.push(Failure { id, group: shown(&case.group), lines }),
            None => _ = run.passed.insert(id),
        }
    }
    run
}

/// The `classname::name` of each of `cases`, as [`identify`] would show it.
pub fn plain_ids(cases: &[TestCase], mask: &dyn Fn(&str) -> String) -> BTreeSet<String> {
    cases.iter().map(|case| shortened(mask(&case.forms()[0]))).collect()
}

fn unique_ids(forms: &[[String; 3]]) -> Vec<String> {
    // This counts the tests that have each text among their forms.
    let mut users: HashMap<&str, usize> = HashMap::new();
    for [plain, grouped, filed] in forms {
        *users.entry(plain).or_default() += 1;
        *users.entry(filed).or_default() += 1;
        if grouped != plain {
            *users.entry(grouped).or_default() += 1;
        }
    }
    let mut numbers: HashMap<&str, usize> = HashMap::new();
    let mut ids = Vec::new();
    for forms in forms {
        if let Some(form) = forms.iter().find(|form| users[form.as_str()] == 1) {
            ids.push(form.clone());
            continue;
        }
        // With the total in the id, a further namesake cannot take over one that is quarantined.
        let grouped = forms[1].as_str();
        let number = numbers.entry(grouped).or_default();
        *number += 1;
        ids.push(format!("{grouped} ({number} of {})", users[grouped]));
    }
    ids
}

/// Maps each id that is `listed` to the indexes of the tests that it could mean.
fn tests_that_fit<'q>(
    listed: &'q [String],
    cases: &[TestCase],
    ids: &[String],
) -> BTreeMap<&'q str, Vec<usize>> {
    let mut fitting: BTreeMap<&str, Vec<usize>> =
        listed.iter().map(|id| (id.as_str(), Vec::new())).collect();
    if listed.is_empty() {
        return fitting;
    }
    for (index, case) in cases.iter().enumerate() {
        for name in case.forms().iter().chain([&ids[index]]) {
            if let Some(tests) = fitting.get_mut(name.as_str())
                && tests.last() != Some(&index)
            {
                tests.push(index);
            }
        }
    }
    fitting
}

/// An overlong id ends in a digest, so that it stays distinct.
fn shortened(id: String) -> String {
    if id.chars().count() <= MAX_ID_CHARS {
        return id;
    }
    format!("{id:.MAX_ID_CHARS$}…{:.12}", key().with(&id).finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each test is written as `report|suite|name`, and fails.
    fn run(tests: &[&str], quarantine: &[&str]) -> TestRun {
        let case = |test: &&str| {
            let [report, suite, name] = test.split('|').collect::<Vec<_>>()[..] else { panic!() };
            TestCase {
                report: report.into(),
                group: if suite.is_empty() { "c".into() } else { format!("{suite} > c") },
                class: "c".into(),
                name: name.into(),
                failure: Some(Vec::new()),
                is_flaky: false,
            }
        };
        let quarantine: Vec<String> = quarantine.iter().map(ToString::to_string).collect();
        let mask = |text: &str| text.replace("one", "***").replace("two", "***");
        identify(tests.iter().map(case).collect(), &quarantine, &mask)
    }

    fn ids(tests: &[&str]) -> String {
        run(tests, &[]).failed_ids().collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn only_namesakes_get_longer_ids() {
        assert_eq!(ids(&["j|mail|a", "j|db|b"]), "c::a, c::b");
        assert_eq!(ids(&["j|mail|a", "j|db|a", "j|db|b"]), "mail > c::a, db > c::a, c::b");
        assert_eq!(ids(&["j||a", "j|db|a"]), "j > c::a, db > c::a");
        assert_eq!(ids(&["j|db|a", "k|db|a"]), "j > db > c::a, k > db > c::a");
        assert_eq!(ids(&["j|db|a", "j|db|a"]), "db > c::a (1 of 2), db > c::a (2 of 2)");
    }

    #[test]
    fn an_id_that_fits_several_tests_quarantines_none() {
        let tests = ["j|mail|a", "j|db|a"];
        let ambiguous = run(&tests, &["c::a"]);
        assert!(ambiguous.quarantined.is_empty());
        assert_eq!(ambiguous.ambiguous["c::a"], ["mail > c::a", "db > c::a"]);
        assert_eq!(Vec::from_iter(run(&tests, &["db > c::a"]).quarantined), ["db > c::a"]);
        // The longer id still fits once the namesake has gone.
        assert_eq!(Vec::from_iter(run(&tests[1..], &["db > c::a"]).quarantined), ["c::a"]);
    }

    #[test]
    fn masking_neither_joins_two_tests_nor_hides_one_from_the_quarantine() {
        let run = run(&["j||one", "j||two"], &["c::two"]);
        assert_eq!(Vec::from_iter(run.quarantined), ["c::*** (2 of 2)"]);
    }
}
