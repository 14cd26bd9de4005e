//! What `init` writes for Python.

use super::{PYTHON, UNSET, catches, fails_for_its_lock_file, resolves_its_lock_file, writes};
use crate::support::World;

#[test]
fn python_installs_what_the_project_declares() {
    let with = |pyproject: &str, more: &str| {
        format!("{PYTHON}; printf '{pyproject}' > pyproject.toml; {more}")
    };
    let extras = r#"[project]\nname = "a"\noptional-dependencies = { dev = [], tests = [] }"#;
    let groups = r"[dependency-groups]\ntest = []";
    writes(&with(extras, ""), &["-e '.[tests]'", "--junitxml"], &["history", "uv "]);
    writes(
        &with(groups, "touch requirements-dev.txt"),
        &["-r requirements-dev.txt --group test"],
        &["-e ."],
    );
    writes(&with(groups, "touch uv.lock"), &["uv sync --locked --group test"], &["-m venv"]);
    writes(
        &with("[tool.poetry.group.test]", "touch poetry.lock"),
        &["poetry install --with test"],
        &[],
    );
    let script = r#"echo "setup(use=setuptools_scm, extras_require={'testing': []})" > setup.py"#;
    writes(&with("", script), &["-e '.[testing]'", "history = true"], &[]);
}

#[test]
fn python_tests_are_found_where_unittest_or_pytest_alone_would_miss_them() {
    let unittest = format!(r"{PYTHON}; printf 'test:\n\tpython -m unittest' > Makefile");
    writes(&unittest, &["suite.pytest"], &["make", UNSET]);
    let case = "echo 'class A(TestCase): def test_a(self): pass' > tests.py";
    writes(&format!("{PYTHON}; touch setup.py; {case}"), &["python_files=test*.py"], &[]);
    let settings = r"printf '[tool:pytest]\ntestpaths = tests' > setup.cfg";
    writes(&format!("{PYTHON}; {settings}; {case}"), &["may leave out tests.py"], &[]);
    let workspace = r#"mkdir api; touch uv.lock api/{pyproject.toml,test_a.py}
        printf '[tool.uv.workspace]\nmembers = ["api"]' > pyproject.toml"#;
    writes(
        workspace,
        &["uv sync --locked --all-packages", "suite.pytest"],
        &["cd api", "--ignore"],
    );
    let inner = "mkdir -p lib/tests; touch setup.py lib/setup.py lib/tests/test_b.py";
    writes(
        &format!("{PYTHON}; {inner}"),
        &["--ignore=lib", "suite.lib-pytest", "cd lib && python3 -m venv"],
        &[],
    );
}

/// This puts the wheels `needed` and `pytest` into a folder that stands in for the index. That pytest
/// only runs `tests/test_a.py`. The build backend `copying` makes a wheel of the module `lib`.
const INDEX: &str = r#"mkdir -p tests $ROOT/wheels $HOME/.config/{pip,uv}
printf '[global]\nno-index = true\ndisable-pip-version-check = true\nfind-links = %s\n' $ROOT/wheels > $HOME/.config/pip/pip.conf
printf 'no-index = true\nfind-links = ["%s"]\n' $ROOT/wheels > $HOME/.config/uv/uv.toml
cat > $ROOT/copying.py <<'END'
import zipfile
def write(folder, name, code):
    file = f"{name}-1-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{file}", "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", f"{name}.py,,\n")
    return file
def build_wheel(folder, config_settings=None, metadata_directory=None):
    return write(folder, "lib", open("lib.py").read())
END
(cd $ROOT; python3 - <<'END'
from copying import write
write("wheels", "needed", "")
write("wheels", "pytest", """
open("junit.xml", "w").write('<testsuite><testcase name="a"/></testsuite>')
exec(open("tests/test_a.py").read())""")
END
)
touch tests/test_a.py"#;

#[test]
#[ignore = "needs python3 with venv"]
fn a_package_that_a_change_drops_from_an_included_file_is_gone() {
    catches(
        &format!(
            "{INDEX}; echo 'import needed' > tests/test_a.py
             mkdir deps; echo needed > deps/base.txt; echo '-r deps/base.txt' > requirements.txt"
        ),
        ": > deps/base.txt",
    );
}

const UV: &str = r#"printf '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.8"\n' > pyproject.toml"#;

#[test]
#[ignore = "needs uv"]
fn a_stale_uv_lock_fails() {
    let world = World::new(&format!("{INDEX}; {UV}; uv lock"));
    let edit = r#"echo 'dependencies = ["needed"]' >> pyproject.toml"#;
    fails_for_its_lock_file(&world, "uv-lock", edit, "uv lock");
}

#[test]
#[ignore = "needs uv"]
fn uv_builds_each_package_of_the_tree_afresh() {
    catches(
        &format!(
            r#"{INDEX}; {UV}; echo 'import lib' > tests/test_a.py
               printf 'dependencies = ["lib"]\n[tool.uv.sources]\nlib = {{ path = "lib" }}' >> pyproject.toml
               mkdir lib; cp $ROOT/copying.py lib; touch lib/lib.py
               printf '[project]\nname = "lib"\nversion = "1"\n[build-system]\nrequires = []\nbuild-backend = "copying"\nbackend-path = ["."]' > lib/pyproject.toml
               uv lock"#
        ),
        "echo 'assert False' > lib/lib.py",
    );
}

const POETRY: &str = r#"printf '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.8"\n' > pyproject.toml"#;
const POETRY_ADD: &str = r#"cp $ROOT/wheels/needed* .
    echo 'needed = { path = "needed-1-py3-none-any.whl" }' >> pyproject.toml"#;

#[test]
#[ignore = "needs poetry"]
fn a_stale_poetry_lock_fails() {
    let world = World::new(&format!("{INDEX}; {POETRY}; poetry lock"));
    fails_for_its_lock_file(&world, "poetry-lock", POETRY_ADD, "poetry lock");
}

#[test]
#[ignore = "needs poetry"]
fn a_package_that_a_change_drops_from_poetry_is_gone() {
    catches(
        &format!(
            "{INDEX}; {POETRY}; {POETRY_ADD}; echo 'import needed' > tests/test_a.py; poetry lock"
        ),
        "sed -i /needed/d pyproject.toml; poetry lock",
    );
}

#[test]
#[ignore = "needs python3 with venv"]
fn a_test_can_be_quarantined_with_no_edit_to_the_command() {
    let fails = r#"echo 'open("junit.xml", "w").write("<testsuite><testcase classname=\"t\" name=\"a\"><failure/></testcase></testsuite>"); exit(1)'"#;
    let world = World::new(&format!(
        "mkdir api; (cd api; {INDEX}; touch requirements.txt; {fails} > tests/test_a.py)"
    ));
    world.pull(1, "touch fine");
    world.landgate("init").run().exits(0);
    world.landgate("plan-suite 1").run().exits(1);
    world.sh(r#"echo 'quarantine = ["t::a"]' >> landgate.toml"#);
    world.landgate("plan-suite 1").run().exits(0);
}

#[test]
fn the_guard_does_not_fail_for_snapshots_that_it_leaves_unused() {
    let script =
        format!("{PYTHON}; mkdir tests/__snapshots__; touch setup.py tests/__snapshots__/a");
    writes(&script, &["--collect-only -q -p no:syrupy"], &[]);
    let flags = r"printf '[pytest]\naddopts = --snapshot-details' > pytest.ini";
    writes(&format!("{script}; {flags}"), &["-q --snapshot-warn-unused"], &["no:syrupy"]);
}

#[test]
#[ignore = "needs uv"]
fn conflicts_in_the_uv_lock_are_resolved() {
    let world = World::new(&format!(
        r#"{INDEX}; {UV}; printf 'dependencies = [\n#1\n\n#2\n\n#3\n]\n' >> pyproject.toml; uv lock
           (cd $ROOT; python3 -c 'import copying; [copying.write("wheels", "dep" + n, "") for n in "123"]')"#
    ));
    let add = r#"sed -i "s|^#$n|'dep$n',|" pyproject.toml; uv lock"#;
    resolves_its_lock_file(&world, "uv.lock", add, "uv lock --locked");
}
