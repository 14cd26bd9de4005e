//! Finds the projects of a repository, and decides which tool tests each folder.

use std::collections::BTreeSet;

use super::draft::{Draft, some_of};
use super::project::{Project, TEST_FOLDERS, is_among, is_test, is_within, join, split};
use super::{cargo, go, make, maven, native, node, python};
use crate::Result;

/// The rules for one build tool. They are applied to each folder that has one of its manifests.
struct Tool {
    name: &'static str,
    manifests: &'static [&'static str],
    draft: fn(&Project<'_>) -> Result<Option<Draft>>,
}

const TOOLS: [Tool; 7] = [
    Tool { name: "Cargo", manifests: &["Cargo.toml"], draft: cargo::draft },
    Tool { name: "Python", manifests: python::SIGNS, draft: python::draft },
    Tool { name: "Node", manifests: &["package.json"], draft: node::draft },
    Tool { name: "Go", manifests: &["go.mod", "go.work"], draft: go::draft },
    Tool { name: "Maven", manifests: &["pom.xml"], draft: maven::draft },
    Tool { name: "CMake", manifests: &["CMakeLists.txt"], draft: native::cmake },
    Tool { name: "Meson", manifests: &["meson.build"], draft: native::meson },
];

/// The tools that have no rules: each one's name, the endings of its manifests, the extensions of
/// its tests, and its usual command.
const OTHER_TOOLS: [[&str; 4]; 9] = [
    ["Gradle", "build.gradle build.gradle.kts", "java kt groovy", "./gradlew test"],
    ["Ruby", "Gemfile", "rb", "bundle exec rake"],
    ["PHP", "composer.json", "php", "vendor/bin/phpunit"],
    [".NET", ".sln .slnx .csproj .fsproj", "cs fs", "dotnet test"],
    ["Elixir", "mix.exs", "exs", "mix test"],
    ["Swift", "Package.swift", "swift", "swift test"],
    ["sbt", "build.sbt", "scala", "sbt test"],
    ["Dart", "pubspec.yaml", "dart", "dart test"],
    ["Perl", "Makefile.PL Build.PL cpanfile", "t", "prove -lr t"],
];

/// A project in a folder with one of these names is seldom what the repository is for.
const ASIDES: &str = "bench benches benchmark benchmarks demo demos doc docs example examples fuzz sample samples \
     template templates";

const TEST_SOURCES: &str = "bats c cc cpp java js jsx mjs py rb ts tsx";

/// What a repository holds.
#[derive(Default)]
pub struct Found {
    pub drafts: Vec<Draft>,
    /// The projects with no rules here. Each has a suite that the user must fill in.
    pub unknown: Vec<Draft>,
}

pub fn search(repository: &Project<'_>) -> Result<Found> {
    let manifests = repository.files_outside(&[]).map(split);
    let manifests = manifests.filter(|(_, name)| tool_of(name).is_some());
    // In this order, a folder comes before those inside it.
    let folders: BTreeSet<&str> = manifests.map(|(folder, _)| folder).chain([""]).collect();
    let folders: Vec<&str> = folders.into_iter().filter(|folder| !is_aside(folder)).collect();

    let mut found = Found::default();
    for folder in &folders {
        let drafts = found.drafts_for(&repository.at(folder))?;
        found.drafts.extend(drafts);
    }
    for folder in &folders {
        let project = repository.at(folder);
        found.add_make(&project)?;
        found.add_unknown(&project);
    }
    if !found.drafts.iter().any(|draft| draft.tests().is_some()) {
        found.add_loose_python(repository)?;
    }
    found.add_strays(repository);
    Ok(found)
}

/// Names the build tool whose project file has this name.
pub fn tool_of(name: &str) -> Option<&'static str> {
    if let Some(tool) = TOOLS.iter().find(|tool| tool.manifests.contains(&name)) {
        return Some(tool.name);
    }
    if make::FILES.contains(&name) {
        return Some("Make");
    }
    OTHER_TOOLS.iter().find(|[_, ends, ..]| has_ending(name, ends)).map(|[tool, ..]| *tool)
}

fn has_ending(name: &str, ends: &str) -> bool {
    ends.split(' ').any(|end| name.ends_with(end))
}

fn is_aside(folder: &str) -> bool {
    why_aside(folder).is_some()
}

/// Says why a project in `folder` is not taken for one of the repository's own, if it is not.
pub fn why_aside(folder: &str) -> Option<&'static str> {
    if folder.split('/').any(|name| name.starts_with('.')) {
        return Some("in a hidden folder");
    }
    if folder.split('/').any(|name| is_among(name, ASIDES)) {
        return Some("taken for samples, benchmarks or docs");
    }
    // A test folder may be a project itself, but the projects below it are usually the tests' input.
    if split(folder).0.split('/').any(|name| is_among(name, TEST_FOLDERS)) {
        return Some("taken for the input of tests");
    }
    None
}

impl Found {
    fn drafts_for(&self, project: &Project<'_>) -> Result<Vec<Draft>> {
        let mut drafts: Vec<Draft> = Vec::new();
        for tool in &TOOLS {
            let is_member = (self.drafts.iter().filter(|outer| outer.project == tool.name))
                .flat_map(|outer| outer.members.iter().map(|member| join(&outer.folder, member)))
                .any(|member| member == project.folder);
            if is_member || !tool.manifests.iter().any(|file| project.has(file)) {
                continue;
            }
            let draft = match (tool.draft)(project) {
                // In a subfolder, it may be a template that is not meant to be read.
                Err(error) if !project.folder.is_empty() => {
                    let mut draft = Draft { comment: tool.name, ..Draft::default() };
                    draft.unset_suite("tests", error.to_string(), &[]);
                    Some(draft)
                }
                draft => draft?,
            };
            let folder = project.folder.clone();
            drafts.extend(draft.map(|draft| Draft { project: tool.name, folder, ..draft }));
        }

        // CMake and Meson are two ways to build the same code, so one of them is enough.
        if let [.., cmake, meson] = &mut drafts[..]
            && is_native(cmake)
        {
            match (cmake.tests(), meson.tests()) {
                (None, Some(_)) => std::mem::swap(cmake, meson),
                (Some(_), Some(run)) => cmake.doubt("Meson has tests too, and is not run", &[run]),
                _ => {}
            }
            drafts.pop();
        }
        // Without tests, they are most likely a step of the other tool's build.
        if drafts.iter().any(|draft| draft.tests().is_some()) {
            drafts.retain(|draft| !is_native(draft) || draft.suites().next().is_some());
        }
        Ok(drafts)
    }

    /// Adds a Makefile's checks, unless it only wraps a tool whose tests are run already.
    fn add_make(&mut self, project: &Project<'_>) -> Result<()> {
        let folder = project.folder.as_str();
        let Some(make::Makefile { draft, wraps, text }) = make::read(project)? else {
            return Ok(());
        };
        let is_tested = |test: &dyn Fn(&Draft) -> bool| {
            self.drafts.iter().any(|other| other.tests().is_some() && test(other))
        };
        let has_suite = draft.suites().next().is_some();
        let is_wrapper = (wraps || !has_suite) && is_tested(&|it| is_within(&it.folder, folder));
        let is_part = is_tested(&|it| it.folder != folder && is_within(folder, &it.folder));
        // These tools pass with no tests, so calling them adds nothing to what their rules found.
        let is_empty = |it: &Draft| it.folder == folder && ["Cargo", "Go"].contains(&it.project);
        if is_wrapper
            || is_part
            || (wraps && self.drafts.iter().any(is_empty))
            || (!folder.is_empty() && !has_suite)
        {
            return Ok(());
        }
        let has_c_tests = project.files_outside(&[]).any(|file| is_test(file, native::SOURCES));
        let is_called = |it: &Draft| {
            let mut words = text.split([' ', '\n', ';']).map(|word| word.trim_start_matches("./"));
            words.any(|word| {
                !word.is_empty() && join(folder, word.trim_end_matches('/')) == it.folder
            })
        };
        let mut tested = self.drafts.iter_mut().filter(|it| it.tests().is_some());
        let beside = tested.find(|it| it.folder == folder || is_called(it));
        if let Some(other) =
            beside.filter(|it| (is_native(it) && it.folder == folder) || !has_c_tests)
        {
            let file = join(folder, "Makefile");
            let run = if other.folder == folder { draft.tests() } else { None };
            other.doubt(
                format!("{file} has a target for tests too, which is not run"),
                run.as_slice(),
            );
            return Ok(());
        }
        if draft.tests().is_some() {
            self.drafts.retain(|other| other.folder != folder || !is_native(other));
        }
        self.drafts.push(Draft { folder: folder.to_owned(), ..draft });
        Ok(())
    }

    fn add_unknown(&mut self, project: &Project<'_>) {
        for [name, ends, extensions, usual] in OTHER_TOOLS {
            let is_here = project.files().any(|file| !file.contains('/') && has_ending(file, ends));
            let is_known = self.unknown.iter().chain(&self.drafts).any(|other| {
                let is_same = other.project == name || (other.project, name) == ("Maven", "Gradle");
                (is_same && is_within(&project.folder, &other.folder))
                    || (other.project == "Make"
                        && other.folder == project.folder
                        && other.suites().next().is_some())
            });
            if is_here && !is_known && project.files_outside(&[]).any(|f| is_test(f, extensions)) {
                let folder = project.folder.clone();
                let mut draft = Draft { project: name, comment: name, folder, ..Draft::default() };
                let inner = project.files().filter(|file| has_ending(file, ends));
                draft.members = inner.map(|file| split(file).0.to_owned()).collect();
                let why = format!("it has tests, but `init` has no rules for {name}");
                draft.unset_suite(&format!("{}-test", name.to_lowercase()), why, &[usual]);
                self.unknown.push(draft);
            }
        }
    }

    /// Python needs no manifest, so its tests may be all that there is to go by.
    fn add_loose_python(&mut self, repository: &Project<'_>) -> Result<()> {
        if self.unknown.is_empty()
            && !self.drafts.iter().any(|draft| draft.project == "Python")
            && let Some(draft) = python::draft(repository)?.filter(|it| it.tests().is_some())
        {
            if make::read(repository)?.is_some_and(|makefile| makefile.wraps) {
                self.drafts.retain(|other| other.project != "Make" || !other.folder.is_empty());
            }
            self.drafts.push(Draft { project: "Python", ..draft });
        }
        Ok(())
    }

    /// Adds a suite to fill in for the tests that are in no project that has one.
    fn add_strays(&mut self, repository: &Project<'_>) {
        let all = self.drafts.iter().chain(&self.unknown);
        let tested: Vec<&str> =
            all.filter(|it| it.suites().next().is_some()).map(|it| it.folder.as_str()).collect();
        let is_stray = |file: &&str| {
            let (folder, name) = split(file);
            is_test(name, TEST_SOURCES) && !is_aside(folder)
        };
        let strays: Vec<&str> = repository.files_outside(&tested).filter(is_stray).collect();
        if !tested.is_empty() && !strays.is_empty() {
            let why =
                format!("these look like tests, and no suite runs them: {}", some_of(&strays));
            let mut draft =
                Draft { project: "Other tests", comment: "Other tests.", ..Draft::default() };
            draft.unset_suite("other-tests", why, &[]);
            self.unknown.push(draft);
        }
    }
}

fn is_native(draft: &Draft) -> bool {
    ["CMake", "Meson"].contains(&draft.project)
}
