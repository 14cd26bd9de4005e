//! Drafts the checks for a Python project. The tree is installed into its own virtual environment,
//! so that no other copy of the code can be imported.

use serde_json::Value;

use super::draft::{Draft, some_of};
use super::project::{Project, is_foreign, is_within, matches, split, strings};
use super::shell::quote;
use crate::Result;

const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
/// A folder with one of these is a Python project.
pub const SIGNS: &[&str] = &[
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
];
/// The usual names of extras, groups and requirements files for tests, the narrowest first.
const TEST_GROUPS: [&str; 5] = ["test", "tests", "testing", "dev", "develop"];
/// These plugins read the version from git's tags.
const VERSION_PLUGINS: [&str; 5] =
    ["setuptools_scm", "setuptools-scm", "hatch-vcs", "versioneer", "dynamic-versioning"];
/// This does what `activate` does, and leaves the runner alone in `run`, as `quarantine` needs.
const PYTHON: &str = r#"VIRTUAL_ENV="$PWD/.venv" PATH="$PWD/.venv/bin:$PATH" python"#;
/// No file tells all that pip would install, and it removes nothing, so each tree starts afresh.
const NEW_VENV: &str = "python3 -m venv .venv && . .venv/bin/activate";
/// Names each package that is in the tree. uv's cache keeps what it built from one until that
/// package's manifest changes, whatever becomes of its sources.
const REBUILD: &str = r#"$(awk -F'"' '/^name = / { name = $2 } /^source = . (directory|editable) / { print "--reinstall-package", name }' uv.lock)"#;

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    let requirements = requirements_files(project);
    if !project.has_suffix(".py") {
        return Ok(None);
    }
    let manifests = MANIFESTS.iter().map(|file| project.text(file)).collect::<Result<String>>()?;
    let pyproject = project.toml("pyproject.toml")?;
    // A package in a subfolder needs an environment of its own, unless uv installs it here.
    let workspace = &pyproject["tool"]["uv"]["workspace"];
    let is_listed =
        |key: &str, folder: &str| strings(&workspace[key]).any(|it| matches(it, folder));
    let is_member = |folder: &str| {
        project.has("uv.lock") && is_listed("members", folder) && !is_listed("exclude", folder)
    };
    let mut apart =
        [project.folders_with("pyproject.toml"), project.folders_with("setup.py")].concat();
    apart.retain(|folder| !is_member(folder));
    apart.sort_unstable();
    apart.dedup();
    let is_package = project.has("setup.py")
        || pyproject["project"].is_object()
        || !requirements.is_empty()
        || pyproject["tool"]["poetry"].is_object();
    let mut members: Vec<&str> = SIGNS.iter().flat_map(|file| project.folders_with(file)).collect();
    if !is_package && !workspace.is_object() && apart.is_empty() {
        // Settings for a linter do not say what the projects in subfolders need.
        apart = members
            .iter()
            .copied()
            .filter(|it| !TEST_GROUPS.contains(it) && *it != "docs")
            .collect();
    }
    members.retain(|folder| !apart.iter().any(|apart| is_within(folder, apart)));
    let is_own = |file: &&str| !is_foreign(file) && !apart.iter().any(|it| is_within(file, it));
    let tests: Vec<&str> = project.files().filter(|file| is_test(file)).filter(is_own).collect();
    let mut draft = Draft {
        inherits: &["conftest.py", "pyproject.toml", "pytest.*", "setup.cfg", "tox.ini", "uv.*"],
        members: members.into_iter().map(str::to_owned).collect(),
        comment: "Python. The tree is installed into a new .venv, since an old one keeps what a change drops.",
        tools: vec![("python3".into(), "install Python 3")],
        toolchain: "python3 -VV".into(),
        ..Draft::default()
    };
    if tests.is_empty() {
        draft.comment = "Python. No test file was found, so this only reads the syntax.";
        draft.guard("python-syntax", "python3 -m compileall -q .");
        return Ok(Some(draft));
    }

    draft.history = VERSION_PLUGINS.iter().any(|name| manifests.contains(name));
    let setup = if project.has("uv.lock") {
        draft.tools = vec![("uv".into(), "run `pipx install uv`, or `pip install uv`")];
        draft.toolchain = "uv --version && uv python list --only-installed".into();
        draft.lock_guard("uv-lock", "uv.lock", "uv lock --locked || uv lock");
        uv_install(&pyproject, &project.text("uv.lock")?)
    } else if project.has("poetry.lock") || pyproject["tool"]["poetry"]["dependencies"].is_object()
    {
        draft.tools.push(("poetry".into(), "run `pipx install poetry`"));
        draft.toolchain.push_str(" && poetry --version");
        if project.has("poetry.lock") {
            draft.lock_guard("poetry-lock", "poetry.lock", "poetry check --lock || poetry lock");
        }
        format!("{NEW_VENV} && {}", poetry_install(&pyproject))
    } else {
        format!("{NEW_VENV} && {}", pip_install(project, &pyproject, &requirements)?)
    };
    draft.setup = Some(setup);

    // Forced colour would end up in the JUnit file's messages.
    let mut pytest = format!("{PYTHON} -m pytest --color=no");
    apart.retain(|folder| project.below(folder).any(is_test));
    pytest.extend(apart.iter().map(|folder| format!(" --ignore={}", quote(folder))));
    let settings = manifests + &project.text("pytest.ini")? + &project.text("tox.ini")?;
    // unittest finds these files, and pytest by default does not.
    let is_missed = |file: &&str| {
        !split(file).1.starts_with("test_")
            && !file.ends_with("_test.py")
            && ["def test", "TestCase"].iter().all(|sign| project.source(file).contains(sign))
    };
    if !settings.contains("python_files") && tests.iter().any(is_missed) {
        pytest.push_str(" -o 'python_files=test*.py *_test.py'");
    }
    let mut collect = format!("{pytest} --collect-only -q");
    // syrupy fails a run that leaves a snapshot unused, as one that only collects the tests does.
    if project.files().any(|file| file.contains("snapshots__/")) {
        // Its flags are errors once it is turned off.
        let has_flags = settings.contains("--snapshot-");
        collect.push_str(if has_flags { " --snapshot-warn-unused" } else { " -p no:syrupy" });
    }
    draft.guard("python-imports", collect);
    let run = format!("{pytest} --continue-on-collection-errors --junitxml=junit.xml");
    draft.suite("pytest", &run, Some("junit.xml"));

    if let Some((_, rest)) = settings.split_once("testpaths") {
        let listed = rest.split('=').nth(1).unwrap_or_default();
        let listed: Vec<&str> = listed.split([' ', '\t', '\n', '"', '\'', ',']).collect();
        let is_left_out = |file: &&str| {
            project.source(file).contains("def test")
                && !listed.iter().any(|it| *it == "." || (!it.is_empty() && is_within(file, it)))
        };
        let left_out: Vec<&str> = tests.iter().copied().filter(is_left_out).collect();
        if !left_out.is_empty() {
            let text = format!("`testpaths` may leave out {}", some_of(&left_out));
            draft.doubt(text, &[&format!("{run} .")]);
        }
    }
    if project.has("manage.py") && !settings.contains("DJANGO_SETTINGS_MODULE") {
        let text =
            "pytest has no settings for Django; with its own runner, remove `junit` and the guard";
        draft.doubt(text, &[&format!("{PYTHON} manage.py test")]);
    }
    Ok(Some(draft))
}

fn is_test(file: &str) -> bool {
    let name = split(file).1;
    name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py"))
}

fn test_group(table: &Value) -> Option<&'static str> {
    TEST_GROUPS.into_iter().find(|name| !table[name].is_null())
}

/// Returns `requirements.txt` and the narrowest requirements file for tests, where they exist.
fn requirements_files(project: &Project<'_>) -> Vec<String> {
    let spellings = |name: &str| {
        [
            format!("requirements-{name}.txt"),
            format!("requirements_{name}.txt"),
            format!("{name}-requirements.txt"),
            format!("{name}_requirements.txt"),
            format!("requirements/{name}.txt"),
            format!("{name}/requirements.txt"),
        ]
    };
    let test_group = TEST_GROUPS.into_iter().flat_map(spellings).find(|file| project.has(file));
    let own = Some("requirements.txt".to_owned()).filter(|file| project.has(file));
    own.into_iter().chain(test_group).collect()
}

fn uv_install(pyproject: &Value, lock: &str) -> String {
    let mut setup = "uv sync --locked".to_owned();
    if pyproject["tool"]["uv"]["workspace"].is_object() {
        setup.push_str(" --all-packages");
    }
    setup
        .extend(test_group(&pyproject["dependency-groups"]).map(|name| format!(" --group {name}")));
    let extra = test_group(&pyproject["project"]["optional-dependencies"]);
    setup.extend(extra.map(|name| format!(" --extra {name}")));
    setup = format!("{setup} {REBUILD}");
    if !lock.contains("name = \"pytest\"") {
        setup.push_str(" && uv pip install pytest");
    }
    setup
}

fn poetry_install(pyproject: &Value) -> String {
    let poetry = &pyproject["tool"]["poetry"];
    let group = test_group(&poetry["group"]).or(test_group(&pyproject["dependency-groups"]));
    let extra = test_group(&poetry["extras"])
        .or(test_group(&pyproject["project"]["optional-dependencies"]));
    let mut install = "poetry install".to_owned();
    install.extend(group.map(|name| format!(" --with {name}")));
    install.extend(extra.map(|name| format!(" --extras {name}")));
    install + " && pip install -q pytest"
}

fn pip_install(
    project: &Project<'_>,
    pyproject: &Value,
    requirements: &[String],
) -> Result<String> {
    let mut install = "pip install -q pytest".to_owned();
    install.extend(requirements.iter().map(|file| format!(" -r {file}")));
    if let Some(group) = test_group(&pyproject["dependency-groups"]) {
        install = format!("pip install -q 'pip>=25.1' && {install} --group {group}");
    }
    let script = project.text("setup.py")?;
    let settings = project.text("setup.cfg")?;
    let is_package = project.has("setup.py") || pyproject["build-system"].is_object();
    if is_package || pyproject["project"].is_object() {
        let extra = test_group(&pyproject["project"]["optional-dependencies"])
            .or(test_group(&pyproject["tool"]["setuptools"]["dynamic"]["optional-dependencies"]))
            .or(setuptools_extra(&script, &settings));
        install += &extra.map_or(" -e .".to_owned(), |extra| format!(" -e '.[{extra}]'"));
    }
    Ok(install)
}

/// Guesses the extra for tests from `setup.py` and `setup.cfg`, which cannot be read exactly
/// without running them. A wrong guess costs only a warning from pip.
fn setuptools_extra(script: &str, settings: &str) -> Option<&'static str> {
    let extras: String = [script, settings]
        .iter()
        .filter_map(|text| Some(text.split_once("extras_require")?.1.replace('\'', "\"")))
        .collect();
    TEST_GROUPS.into_iter().find(|name| {
        [format!("\"{name}\":"), format!("\n{name} ="), format!("\n{name}=")]
            .iter()
            .any(|key| extras.contains(key))
    })
}
