//! Drafts the checks for CMake and Meson projects, whose tests are often behind an option.

use std::collections::BTreeSet;

use super::draft::{Draft, some_of};
use super::project::{Project, is_among, is_test, join, split};
use super::shell::{download_by_building, quote};
use crate::Result;

pub const SOURCES: &str = "c cc cpp cxx";
const TEST_WORDS: &str = "buildtests test testing tests testsuite unittest unittests";
const VERBS: &str = "build compile enable enabled unit with";
const NEGATIONS: &str = "disable no skip without";
/// An option with one of these words needs more than the project's own tree.
const SPECIAL: &str = "coverage cuda external fuzz gpu install network system valgrind";
/// ExternalProject says one of these when it cannot reach a server.
const FAILED_DOWNLOAD: &str = "Each download failed|error: downloading|Failed to clone repository";

/// One command of a build script, such as `option(A "text" OFF)`.
struct Call {
    /// The folder of the script, or `None` if others include it.
    folder: Option<String>,
    /// This is in lower case.
    name: String,
    /// The words up to the first closing parenthesis, without their quotes.
    words: Vec<String>,
}

impl Call {
    fn first(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|it| it.eq_ignore_ascii_case(word))
    }

    fn adds_ctest(&self) -> bool {
        ["add_test", "discover_tests", "addcatchtests"].iter().any(|it| self.name.contains(it))
    }
}

/// Reads the calls in `main` files, and in those that end as one of `included` does.
fn calls(project: &Project<'_>, main: &str, included: &[&str]) -> Result<Vec<Call>> {
    project.text(main)?;
    let is_word = |c: char| c.is_alphanumeric() || "_-./${}".contains(c);
    let mut calls = Vec::new();
    for file in project.files_outside(&[]) {
        let (folder, name) = split(file);
        if name != main && !included.iter().any(|end| name.ends_with(end)) {
            continue;
        }
        let source = project.source(file);
        let lines: Vec<&str> = source.lines().filter_map(|line| line.split('#').next()).collect();
        let text = lines.join("\n");
        for (at, _) in text.match_indices('(') {
            let called = text[..at].trim_end().rsplit(|c| !is_word(c)).next().unwrap_or_default();
            let arguments = text[at..].split(')').next().unwrap_or_default();
            let words = arguments.split(|c| !is_word(c)).filter(|word| !word.is_empty());
            calls.push(Call {
                folder: (name == main).then(|| folder.to_owned()),
                name: called.to_lowercase(),
                words: words.map(str::to_owned).collect(),
            });
        }
    }
    Ok(calls)
}

fn is_project(calls: &[Call], folder: &str) -> bool {
    calls.iter().any(|call| call.name == "project" && call.folder.as_deref() == Some(folder))
}

/// An option that turns tests on or off.
struct Switch {
    flag: String,
    /// How many words narrow it. The plainest options are set, and the rest are only offered.
    narrowness: usize,
}

impl Switch {
    /// `values` are the option's spellings of on and off.
    fn new(name: &str, values: [&str; 2]) -> Option<Self> {
        let count = |list| name.split(['_', '-']).filter(|word| is_among(word, list)).count();
        if count(TEST_WORDS) == 0 || count(SPECIAL) > 0 || name.contains('$') {
            return None;
        }
        Some(Self {
            flag: format!(" -D{}={}", quote(name), values[count(NEGATIONS).min(1)]),
            narrowness: name.split(['_', '-']).count() - count(VERBS) - count(NEGATIONS),
        })
    }
}

/// Returns the flags to set, and those to offer.
fn flags(mut switches: Vec<Switch>) -> (String, String) {
    switches.sort_by(|a, b| a.flag.cmp(&b.flag));
    switches.dedup_by(|a, b| a.flag == b.flag);
    let plainest = switches.iter().map(|switch| switch.narrowness).min();
    let those = |is_set: bool| {
        let chosen = switches.iter().filter(|it| (Some(it.narrowness) == plainest) == is_set);
        chosen.map(|switch| switch.flag.as_str()).collect()
    };
    (those(true), those(false))
}

/// Finds the CMake options that are off, and that a test depends on though their names do not say so.
fn options_around_tests<'c>(calls: &[&'c Call]) -> BTreeSet<&'c str> {
    let mut open = Vec::new();
    let mut conditions = Vec::new();
    for &call in calls {
        match call.name.as_str() {
            "if" => open.push(call),
            "endif" => _ = open.pop(),
            _ if call.adds_ctest() => conditions.extend(open.iter().filter(|it| !it.has("NOT"))),
            _ => {}
        }
    }
    let is_off =
        |call: &Call| call.name == "option" && call.words.last().is_some_and(|it| it == "OFF");
    let says = |name: &str, list| name.split(['_', '-']).any(|word| is_among(word, list));
    (calls.iter().filter(|call| is_off(call)).map(|call| call.first()))
        .filter(|name| !says(name, TEST_WORDS) && !says(name, SPECIAL))
        .filter(|name| conditions.iter().any(|condition: &&Call| condition.has(name)))
        .collect()
}

fn build_folder(project: &Project<'_>) -> &'static str {
    // Bazel's `BUILD` is the same name on a disk that ignores case.
    let is_taken =
        project.files().any(|file| file.split('/').take(1).any(|it| is_among(it, "build")));
    if is_taken { "landgate-build" } else { "build" }
}

fn no_tests(project: &Project<'_>, draft: &mut Draft, name: &str) {
    let files: Vec<&str> = project.files_outside(&[]).filter(|it| is_test(it, SOURCES)).collect();
    if !files.is_empty() {
        let why =
            format!("the build declares no test, but these look like tests: {}", some_of(&files));
        draft.unset_suite(name, why, &[]);
    }
}

pub fn cmake(project: &Project<'_>) -> Result<Option<Draft>> {
    let calls = calls(project, "CMakeLists.txt", &[".cmake"])?;
    if !project.folder.is_empty() && !is_project(&calls, "") {
        return Ok(None);
    }
    let inner = project.folders_with("CMakeLists.txt");
    let mut draft = Draft {
        comment: "CMake. Nothing is warm, since its cache keeps options that a change has altered.",
        tools: vec![("cmake".into(), "install CMake 3.21 or newer")],
        toolchain: "cmake --version && cc --version".into(),
        members: inner.iter().map(|&folder| folder.to_owned()).collect(),
        ..Draft::default()
    };

    // A project inside this one is often a copy of a library, with options for its own tests.
    let nested: Vec<&str> = inner.iter().copied().filter(|it| is_project(&calls, it)).collect();
    let is_own = |call: &&Call| !nested.iter().any(|it| call.folder.as_deref() == Some(it));
    let switches = |is_wanted: fn(&str) -> bool| -> Vec<Switch> {
        (calls
            .iter()
            .filter(is_own)
            .filter(|call| is_wanted(&call.name) && call.first() != "BUILD_TESTING"))
        .filter_map(|call| Switch::new(call.first(), ["ON", "OFF"]))
        .collect()
    };
    let declared = switches(|name| name.ends_with("option"));
    let (mut set, mut offered) =
        flags(if declared.is_empty() { switches(|name| name == "if") } else { declared });
    let around_tests = options_around_tests(&Vec::from_iter(calls.iter().filter(is_own)));
    offered.extend(around_tests.iter().map(|name| format!(" -D{}=ON", quote(name))));
    if calls.iter().any(|call| call.has("BUILD_TESTING") || call.has("CTest")) {
        set.push_str(" -DBUILD_TESTING=ON");
    }
    let build = build_folder(project);
    // Many projects default to a release build, in which `assert` checks nothing.
    let configure = format!("cmake -S . -B {build} -DCMAKE_BUILD_TYPE=Debug{set}");
    let compile = format!("cmake --build {build} -j $(getconf _NPROCESSORS_ONLN)");
    let is_called = |names| calls.iter().any(|call| is_among(&call.name, names));
    let mut offline = "";
    if is_called("fetchcontent_declare cpmaddpackage") {
        draft.setup = Some(configure.clone());
        offline = " -DFETCHCONTENT_FULLY_DISCONNECTED=ON";
    }
    if is_called("externalproject_add") {
        let download = download_by_building(&compile, FAILED_DOWNLOAD);
        draft.setup = Some(format!("{configure}\n{download}"));
    }
    let configure = configure + offline;
    draft.guard("cmake-build", format!("{configure} && {compile}"));

    // CTest finds tests only from a folder in which testing is enabled.
    let enabled = (calls.iter())
        .filter(|it| it.name == "enable_testing" || (it.name == "include" && it.has("CTest")))
        .map(|call| call.folder.as_deref().unwrap_or_default())
        .min_by_key(|folder| folder.len());
    let adds_tests = calls.iter().any(Call::adds_ctest);
    let Some(enabled) = (if adds_tests { enabled } else { None }) else {
        no_tests(project, &mut draft, "ctest");
        return Ok(Some(draft));
    };
    let tests = join(build, enabled);
    let ctest = format!(
        "ctest --test-dir {} --no-tests=error --output-on-failure --output-junit junit.xml",
        quote(&tests)
    );
    let junit = join(&globset::escape(&tests), "junit.xml");
    draft.suite("ctest", format!("{configure} && {compile} && {ctest}"), Some(&junit));
    if !offered.is_empty() {
        let run = format!("{configure}{offered} && {compile} && {ctest}");
        draft.doubt("further options may turn on more tests", &[&run]);
    }
    let target = (calls.iter().filter(|call| call.name == "add_custom_target"))
        .find(|call| is_among(call.first(), "check tests build_tests"));
    if let Some(target) = target
        && calls.iter().any(|call| call.has("EXCLUDE_FROM_ALL"))
    {
        let run = format!("{configure} && {compile} --target all {} && {ctest}", target.first());
        draft.doubt("the default target may not build the tests", &[&run]);
    }
    let is_added = |folder: &str| {
        let mut added = calls.iter().filter(|call| call.name == "add_subdirectory");
        added.any(|call| split(call.first().trim_end_matches('/')).1 == split(folder).1)
    };
    let apart: Vec<&str> = nested.into_iter().filter(|it| !is_added(it)).collect();
    if !apart.is_empty() {
        let folders = some_of(&apart);
        draft.doubt(
            format!("these CMake projects seem not to be part of the build: {folders}"),
            &[],
        );
    }
    Ok(Some(draft))
}

pub fn meson(project: &Project<'_>) -> Result<Option<Draft>> {
    let calls = calls(project, "meson.build", &["meson_options.txt", "meson.options"])?;
    if !project.folder.is_empty() && !is_project(&calls, "") {
        return Ok(None);
    }
    let mut draft = Draft {
        comment: "Meson. Nothing is warm, since it keeps options that a change has altered.",
        tools: vec![("meson".into(), "install Meson"), ("ninja".into(), "install Ninja")],
        setup: project.has_suffix(".wrap").then(|| "meson subprojects download".into()),
        toolchain: "meson --version && cc --version".into(),
        members: (project.folders_with("meson.build").into_iter())
            .filter(|folder| !is_project(&calls, folder))
            .map(str::to_owned)
            .collect(),
        ..Draft::default()
    };
    let switch = |call: &Call| {
        let kind = call.words.iter().skip_while(|word| *word != "type").nth(1)?;
        match kind.as_str() {
            "boolean" => Switch::new(call.first(), ["true", "false"]),
            "feature" => Switch::new(call.first(), ["enabled", "disabled"]),
            _ => None,
        }
    };
    let (set, offered) =
        flags(calls.iter().filter(|call| call.name == "option").filter_map(switch).collect());
    let build = build_folder(project);
    let configure = format!("meson setup {build} --buildtype=debug{set}");
    draft.guard("meson-build", format!("{configure} && meson compile -C {build}"));
    if !calls.iter().any(|call| call.name == "test") {
        no_tests(project, &mut draft, "meson-test");
        return Ok(Some(draft));
    }
    // With no test, Meson exits 0. It then writes no JUnit file, so the tree is unmeasured.
    let test = format!("meson test -C {build} --print-errorlogs");
    let junit = format!("{build}/meson-logs/testlog.junit.xml");
    draft.suite("meson-test", format!("{configure} && {test}"), Some(&junit));
    if !offered.is_empty() {
        let run = format!("{configure}{offered} && {test}");
        draft.doubt("further options may turn on more tests", &[&run]);
    }
    Ok(Some(draft))
}
