//! Drafts the checks for a Makefile. A target's name proves nothing, so its recipes are read too.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::project::{Project, TEST_FOLDERS, is_among, split};
use super::shell::{hides_failure, may_run_tests, mends, programs, without_mending};
use crate::Result;

pub const FILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// A recipe with one of these words calls a tool that has rules of its own.
const TOOLS: &str = "bun cargo ctest go meson mvn mvnw nox npm pnpm pytest tox unittest yarn";
/// These runners find the tests themselves, so a recipe need not name their folder.
const RUNNERS: &str = "bats busted gradlew phpunit prove rake rspec";
/// Variables are expanded to this depth, and until the text has this length.
const MAX_DEPTH: usize = 4;
const MAX_LENGTH: usize = 1 << 16;

pub struct Makefile {
    pub draft: Draft,
    /// Whether its tests are run by a tool that has rules of its own.
    pub wraps: bool,
    /// The prerequisites and commands of its targets for tests.
    pub text: String,
}

pub fn read(project: &Project<'_>) -> Result<Option<Makefile>> {
    let Some(file) = FILES.into_iter().find(|file| project.has(file)) else { return Ok(None) };
    let text = if project.folder.is_empty() { project.text(file)? } else { project.source(file) };
    let rules = Rules::parse(&text);
    let mut draft = Draft {
        project: "Make",
        comment: "Make. Nothing is warm, since few Makefiles know all that a file depends on.",
        tools: vec![("make".into(), "install make")],
        toolchain: "make --version".into(),
        ..Draft::default()
    };
    if [".c", ".cc", ".cpp"].iter().any(|end| project.has_suffix(end)) {
        draft.toolchain.push_str(" && cc --version");
    }
    let targets = |names: &'static str| names.split(' ').filter_map(|name| rules.target(name));
    let build = targets("all build").next();
    if let Some(lint) = targets("lint").next() {
        let is_name = |it: &String| it.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        let linter = programs(&lint.commands.join("\n")).into_iter().find(is_name);
        let linter = linter.filter(|name| !is_among(name, "cd for if set"));
        draft.tools.extend(linter.map(|name| (name, "install it for `make lint`")));
        draft.guard("make-lint", without_mending(&lint.command(project)));
    } else if let Some(build) = &build {
        draft.guard(&format!("make-{}", build.name), build.command(project));
    }

    let first = build.map(|it| format!("{} && ", it.command(project))).unwrap_or_default();
    let run = |target: &Target<'_>| {
        let run = format!("{first}{}", target.command(project));
        if mends(&target.text) { without_mending(&run) } else { run }
    };
    let candidates: Vec<Target<'_>> = targets("test tests check").collect();
    let sound: Vec<&Target<'_>> =
        candidates.iter().filter(|it| it.flaw(project).is_none()).collect();
    if let [chosen, others @ ..] = &sound[..] {
        draft.suite("make-test", run(chosen), None);
        let others: Vec<String> = others.iter().map(|other| run(other)).collect();
        let name = chosen.name;
        draft.doubt(
            format!("nothing counts the tests of `make {name}`, so break one and see it fail"),
            &others.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        if text.lines().any(|line| line.trim_start_matches(['-', 's']).starts_with("include ")) {
            draft.doubt(
                "what the Makefile includes was not read, and may need tools or the network",
                &[],
            );
        }
    } else if let Some((target, flaw)) =
        candidates.iter().find_map(|it| Some((it, it.flaw(project)?)))
    {
        let name = target.name;
        let run = run(target);
        let is_program =
            target.text.contains(&format!("-o {name} ")) || target.text.contains("-o $@");
        let run = if is_program && !target.runs() { format!("{run} && ./{name}") } else { run };
        draft.unset_suite("make-test", format!("`make {name}` {flaw}"), &[&run]);
    }
    let wraps = candidates.iter().any(|target| target.mentions(TOOLS));
    let text = candidates.iter().map(|target| target.text.as_str()).collect();
    Ok(Some(Makefile { draft, wraps, text }))
}

/// The rules and variables of a Makefile. Conditionals, functions and includes are not followed.
#[derive(Default)]
struct Rules {
    variables: BTreeMap<String, String>,
    prerequisites: BTreeMap<String, String>,
    recipes: BTreeMap<String, Vec<String>>,
}

impl Rules {
    fn parse(text: &str) -> Self {
        let mut rules = Self::default();
        rules.variables.extend(
            [("CC", "cc"), ("CXX", "c++"), ("AR", "ar"), ("RM", "rm"), ("MAKE", "make")]
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        let mut current = String::new();
        for line in text.replace("\\\n", " ").lines() {
            if let Some(command) = line.strip_prefix('\t') {
                for target in current.split_whitespace() {
                    rules.recipes.entry(target.into()).or_default().push(command.into());
                }
                continue;
            }
            let line = line.split('#').next().unwrap_or_default();
            let rule = line.split_once(':').filter(|(names, rest)| {
                !names.contains('=') && !rest.trim_start_matches(':').starts_with('=')
            });
            if let Some((names, rest)) = rule {
                current = rules.expand(names);
                let (needs, command) = rest.split_once(';').unwrap_or((rest, ""));
                for target in current.split_whitespace() {
                    *rules.prerequisites.entry(target.into()).or_default() += &format!(" {needs}");
                    rules.recipes.entry(target.into()).or_default().push(command.into());
                }
            } else if let Some((name, value)) = line.split_once('=') {
                let known = rules.variables.entry(name.trim_matches([' ', ':', '?', '+']).into());
                let known = known.or_default();
                let value = value.trim();
                *known =
                    if name.ends_with('+') { format!("{known} {value}") } else { value.into() };
            }
        }
        rules
    }

    fn expand(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, value) in (0..MAX_DEPTH).flat_map(|_| &self.variables) {
            if text.contains('$') && text.len() < MAX_LENGTH {
                text = text.replace(&format!("$({name})"), value);
                text = text.replace(&format!("${{{name}}}"), value);
            }
        }
        text
    }

    fn target(&self, name: &'static str) -> Option<Target<'_>> {
        self.prerequisites.get(name)?;
        let mut target = Target {
            rules: self,
            name,
            reached: BTreeSet::new(),
            commands: Vec::new(),
            text: String::new(),
        };
        let mut waiting = vec![name.to_owned()];
        while let Some(next) = waiting.pop() {
            let Some(needs) = self.prerequisites.get(&next) else { continue };
            if !target.reached.insert(next.clone()) {
                continue;
            }
            let needs = self.expand(needs);
            waiting.extend(needs.split_whitespace().map(str::to_owned));
            target.text += &format!("{needs}\n");
            for command in self.recipes.get(&next).into_iter().flatten() {
                let command =
                    self.expand(command).trim_start_matches(['@', '+', ' ', '\t']).to_owned();
                if !command.starts_with('#') {
                    target.text += &format!("{command}\n");
                    target.commands.push(command);
                }
            }
        }
        Some(target)
    }
}

/// All that `make NAME` does, as far as the Makefile shows it.
struct Target<'a> {
    rules: &'a Rules,
    name: &'static str,
    /// This target, and those that it depends on.
    reached: BTreeSet<String>,
    commands: Vec<String>,
    /// Their prerequisites and commands.
    text: String,
}

impl Target<'_> {
    /// Make takes a target for done if a folder or file has its name, unless it is given `-B`.
    fn command(&self, project: &Project<'_>) -> String {
        let phony = self.rules.prerequisites.get(".PHONY").map(|names| self.rules.expand(names));
        let is_phony =
            |name: &str| phony.iter().any(|it| it.split_whitespace().any(|it| it == name));
        let looks_done = self.reached.iter().any(|name| {
            !is_phony(name)
                && (project.below(name).next().is_some()
                    || (name == self.name && project.has(name)))
        });
        format!("make {}{}", if looks_done { "-B " } else { "" }, self.name)
    }

    fn mentions(&self, list: &str) -> bool {
        self.text.split(|c: char| !c.is_alphanumeric()).any(|word| is_among(word, list))
    }

    fn runs(&self) -> bool {
        self.commands.iter().any(|command| may_run_tests(command.trim_start_matches(['-', '@'])))
    }

    /// Says why the target could pass without running the tests.
    fn flaw(&self, project: &Project<'_>) -> Option<String> {
        let is_ignored = |command: &String| match command.strip_prefix('-') {
            Some(command) => may_run_tests(command.trim_start_matches('@')),
            None => hides_failure(command),
        };
        let folders: BTreeSet<&str> = (project.files().filter_map(|file| file.split_once('/')))
            .filter(|(folder, _)| is_among(folder, TEST_FOLDERS))
            .map(|(folder, _)| folder)
            .collect();
        let is_named = |folder: &&str| {
            let named = [format!("{folder}/"), format!("-C {folder}"), format!("cd {folder}")];
            let is_script =
                |word: &str| project.has(word.trim_start_matches("./")) && word.ends_with(".sh");
            named.iter().any(|name| self.text.contains(name))
                || project.below(folder).any(|file| self.text.contains(split(file).1))
                || self.text.split_whitespace().any(is_script)
        };
        if !self.runs() {
            Some("shows no command that runs a test".into())
        } else if self.commands.iter().any(is_ignored) || self.rules.recipes.contains_key(".IGNORE")
        {
            Some("can exit 0 after a test has failed".into())
        } else if self.mentions("unittest") && project.has_suffix(".py") {
            Some("calls unittest, which can pass when it finds no test".into())
        } else if self.mentions(TOOLS) || self.mentions(RUNNERS) || folders.iter().any(is_named) {
            None
        } else if let Some(folder) = folders.first() {
            Some(format!("names nothing in {folder}/, so it may run only a demo"))
        } else {
            self.mentions("demo example examples sample").then(|| "seems to run a demo".into())
        }
    }
}
