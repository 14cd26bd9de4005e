//! Writes a first `landgate.toml` for `landgate init`, based on the files that a project tracks.

mod cargo;
mod draft;
mod go;
mod make;
mod maven;
mod native;
mod node;
mod passed_over;
mod paths;
mod project;
mod python;
mod search;
mod shell;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::draft::{Draft, comment};
pub use self::passed_over::PassedOver;
use self::project::Project;
use self::search::{Found, search};
use self::shell::in_folder;
use crate::check::Environment;
use crate::config::{CheckKind, Config, FILE_NAME};
use crate::model::is_changelog;
use crate::{Error, Result};

const HEADER: &str = "\
# Guards are quick, and judge every change. Suites judge a plan's final tree.
# Both run in a clean checkout, where only `warm` paths outlive a tree.
version = 1
";

const PROTECTION: &str = "
[queue]
# A change that edits these waits for a maintainer's consent.
protect = [\"landgate.toml\"]
";

const ABOUT_PATHS: &str = "
# A check finds only its `paths` in its checkout, so a change elsewhere reuses its verdict.
# If a project comes to read a folder that is left out, remove that `!` pattern first.
";

const ABOUT_RESOLVING: &str = "
# A conflict in these files needs no person. What comes of resolving it is tested like any other tree.
";

/// A summary of the policy that `landgate init` wrote.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FirstPolicy {
    pub path: String,
    pub projects: Vec<String>,
    pub checks: Vec<FirstPolicyCheck>,
    /// The files whose conflicts it resolves.
    #[serde(default)]
    pub resolves: Vec<String>,
    /// What the user still has to add or install.
    pub missing: Vec<String>,
    /// What the files did not settle. The policy has the same as comments, with the alternatives.
    #[serde(default)]
    pub unsure: Vec<String>,
    /// The folders that have a project file and get no checks of their own.
    #[serde(default)]
    pub passed_over: Vec<PassedOver>,
}

/// One check in the new policy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FirstPolicyCheck {
    /// The name of the check's table, such as `suite.pytest`.
    pub table: String,
    pub run: String,
}

/// Writes the policy for the checkout at `root`. Only `tracked` files count, since a landing tree
/// has no others.
pub fn write(root: &Path, tracked: &[PathBuf]) -> Result<FirstPolicy> {
    let path = root.join(FILE_NAME);
    if path.symlink_metadata().is_ok() {
        return Err(Error::config(
            format!("{} exists already", path.display()),
            "test it with `landgate doctor`, or move it away to start afresh",
        ));
    }
    let repository = Project::new(root, tracked);
    let drafts = drafts(&repository)?;
    let passed_over = passed_over::find(&repository, &drafts);
    let mut text = HEADER.to_owned();
    let unsure: Vec<String> = (drafts.iter())
        .flat_map(|it| it.doubts.iter().map(|doubt| format!("{}: {}", it.label(), doubt.text)))
        .collect();
    text += PROTECTION;
    if drafts.iter().any(|draft| !draft.paths.is_empty()) {
        text += ABOUT_PATHS;
    }
    text.extend(drafts.iter().map(Draft::text));
    let tables = resolve_tables(&repository, &drafts);
    if !tables.is_empty() {
        text += ABOUT_RESOLVING;
        text += &tables.join("\n");
    }
    if !passed_over.is_empty() {
        text += "\n# These have a project file, and no checks of their own.\n";
        text.extend(passed_over.iter().map(|it| comment(&format!("  {}", it.sentence()))));
    }
    let config = Config::parse(text.as_bytes(), "the new policy")?;
    create(&path, &text).map_err(|cause| {
        Error::repository(
            format!("cannot write {}: {cause}", path.display()),
            "check that the folder can be written, and that the disk has room",
        )
    })?;

    Ok(FirstPolicy {
        path: path.display().to_string(),
        projects: drafts.iter().map(Draft::label).collect(),
        checks: (drafts.iter().flat_map(|draft| draft.checks.iter().map(move |it| (draft, it))))
            .map(|(draft, check)| FirstPolicyCheck { table: check.table(), run: draft.run(check) })
            .collect(),
        resolves: config.resolve.values().flat_map(|it| it.paths.patterns()).cloned().collect(),
        missing: missing(&drafts, &config),
        unsure,
        passed_over,
    })
}

/// Drafts the checks for each project in the repository. It is an error if there are none.
fn drafts(repository: &Project<'_>) -> Result<Vec<Draft>> {
    let Found { mut drafts, unknown } = search(repository)?;
    let first = drafts.first().map(|draft| draft.project);
    drafts.retain(|draft| !draft.checks.is_empty());
    if drafts.is_empty() {
        return Err(nothing_found(first, unknown.first(), &passed_over::find(repository, &[])));
    }
    drafts.extend(unknown);
    // Under guards alone, a tree would pass untested.
    if drafts.iter().all(|draft| draft.suites().next().is_none()) {
        drafts[0].unset_suite("tests", "no suite was found", &[]);
    } else {
        for draft in drafts.iter_mut().filter(|draft| draft.suites().next().is_none()) {
            match draft.future_suite.take() {
                Some((name, run)) => draft.suite(name, run, None),
                None => draft.doubt("no tests were found, so it has only a guard", &[]),
            }
        }
    }
    paths::assign(repository, &mut drafts);
    name_checks(&mut drafts);
    Ok(drafts)
}

fn resolve_tables(repository: &Project<'_>, drafts: &[Draft]) -> Vec<String> {
    let mut tables = Vec::new();
    // Deeper down, a file called `history` or `changes` may be anything.
    let is_at_top = |file: &&str| {
        let folder = project::split(file).0;
        ["", "doc", "docs"].contains(&folder)
            || drafts.iter().any(|draft| {
                folder == draft.folder
                    || draft.members.iter().any(|it| folder == project::join(&draft.folder, it))
            })
    };
    let changelogs = repository.files().filter(|file| is_changelog(file)).filter(is_at_top);
    let changelogs: Vec<String> = changelogs.map(globset::escape).collect();
    if !changelogs.is_empty() {
        let paths = toml::Value::from(changelogs);
        tables.push(format!("[resolve.changelog]\npaths = {paths}\nkeep = \"both\"\n"));
    }
    tables.extend(drafts.iter().filter_map(Draft::resolve_table));
    tables
}

/// Puts each project's folder into the names of its checks, and makes those names unique.
fn name_checks(drafts: &mut [Draft]) {
    let mut taken = BTreeSet::new();
    for draft in drafts {
        for check in &mut draft.checks {
            let whole = format!("{}-{}", draft.folder, check.name);
            let words = whole.split(|c: char| !c.is_ascii_alphanumeric());
            let mut words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
            words.dedup();
            let name = words.join("-");
            check.name = name.clone();
            for number in 2.. {
                if taken.insert(check.name.clone()) {
                    break;
                }
                check.name = format!("{name}-{number}");
            }
        }
    }
}

fn missing(drafts: &[Draft], config: &Config) -> Vec<String> {
    let environment = Environment::new(std::env::vars_os(), &config.env, &[]);
    let unset = drafts.iter().flat_map(Draft::suites).filter(|check| check.run.is_none());
    let mut missing: Vec<String> = unset
        .map(|check| format!("set `run` in [{}]: until then, no tree passes it", check.table()))
        .collect();
    let tools: BTreeSet<_> = drafts.iter().flat_map(|draft| &draft.tools).collect();
    let absent = tools.into_iter().filter(|(tool, _)| environment.find(tool).is_none());
    missing.extend(absent.map(|(tool, how)| format!("`{tool}` is not on PATH: {how}")));
    if config.checks(CheckKind::Guard).is_empty() {
        missing.push("no guard was found: add [guard.NAME] with run = \"<a quick check>\"".into());
    }
    missing
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    // A half-written policy would load and would block the next `init`, so it is removed.
    File::create_new(path)?
        .write_all(text.as_bytes())
        .inspect_err(|_| _ = std::fs::remove_file(path))
}

fn nothing_found(
    project: Option<&str>,
    unknown: Option<&Draft>,
    passed_over: &[PassedOver],
) -> Error {
    let message = match (unknown, project) {
        (Some(draft), _) => format!("`init` has no rules for {}", draft.label()),
        (None, Some(project)) => format!("this {project} project names no tests or checks"),
        (None, None) if !passed_over.is_empty() => {
            let sentences: Vec<String> = passed_over.iter().map(PassedOver::sentence).collect();
            format!("`init` passed over every project ({})", sentences.join("; "))
        }
        (None, None) => {
            "git tracks no Cargo, Python, Node, Go, Maven, CMake, Meson or Make project".into()
        }
    };
    let usual = unknown.and_then(|draft| {
        Some(in_folder(&draft.folder, draft.doubts.first()?.alternatives.first()?))
    });
    let run = toml::Value::from(usual.as_deref().unwrap_or("./run-tests"));
    let add =
        if unknown.is_none() && passed_over.is_empty() { "`git add` its files, or " } else { "" };
    let remedy = format!(
        "{add}write {FILE_NAME} with these two lines, and your own command:\n  [suite.tests]\n  run = {run}"
    );
    Error::config(message, remedy)
}
