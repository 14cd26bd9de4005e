//! Drafts the checks for a Maven project.

use super::draft::Draft;
use super::project::{Project, join};
use super::shell::download_by_building;
use crate::Result;

/// Removes what a build has installed, so that the warm repository holds only downloads.
const UNINSTALL: &str = "mkdir -p .repository\n\
    find .repository -name maven-metadata-local.xml | sed 's|/[^/]*$||' | xargs rm -rf";
/// Maven says one of these when it cannot reach a repository.
const FAILED_DOWNLOAD: &str = "ERROR.*(Could not transfer|failed to transfer)";
/// Surefire and Failsafe download their runners only once they have found a class of tests. With
/// these flags they find each class, and no method to run.
const NO_METHODS: &str = "'-Dtest=*#noSuchMethod' '-Dit.test=*#noSuchMethod' -DfailIfNoTests=false \
    -Dsurefire.failIfNoSpecifiedTests=false -Dfailsafe.failIfNoSpecifiedTests=false \
    -Dit.failIfNoSpecifiedTests=false -Dmaven.test.failure.ignore";

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    let (maven, tool) = if project.has("mvnw") {
        ("./mvnw -B", ("java".into(), "install a JDK"))
    } else {
        ("mvn -B", ("mvn".into(), "install Maven"))
    };
    let mut draft = Draft {
        comment: "Maven. In ~/.m2 or a warm `target`, it would find what a change removes.",
        tools: vec![tool],
        // Apache RAT, which checks every file for a licence, knows to skip this name.
        warm: &[".repository"],
        toolchain: format!("{maven} --version"),
        inherits: &[".mvn", "pom.xml"],
        members: modules(project),
        ..Draft::default()
    };
    if project.has("mvnw") {
        // The tree pins Maven's version, and the wrapper would have to download it to say so.
        draft.toolchain = "\"${JAVA_HOME:+$JAVA_HOME/bin/}java\" -version 2>&1".into();
    }
    let maven = format!("{maven} -Dmaven.repo.local=.repository");
    // `verify` often signs too, which needs a key, so it is used only for integration tests.
    let (phase, junit) = if project.text("pom.xml")?.contains("maven-failsafe-plugin") {
        ("verify", "**/{surefire,failsafe}-reports/TEST-*.xml")
    } else {
        ("test", "**/surefire-reports/TEST-*.xml")
    };
    let wrapper = if project.has("mvnw") { "./mvnw -B --version\n" } else { "" };
    let setup = |goal: &str| {
        let build = format!("{maven} --fail-at-end {goal}");
        format!("{wrapper}{UNINSTALL}\n{}", download_by_building(&build, FAILED_DOWNLOAD))
    };
    draft.setup = Some(setup(&format!("{phase} {NO_METHODS}")));
    draft.guard_setup = Some(setup("test-compile"));
    draft.guard("maven-compile", format!("{maven} test-compile"));
    if project.files().any(|file| file.contains("src/test/")) {
        draft.suite("maven-test", format!("{maven} --fail-at-end {phase}"), Some(junit));
    }
    Ok(Some(draft))
}

/// Lists the subfolders that the POM, or that of one of its modules, names as a module.
fn modules(project: &Project<'_>) -> Vec<String> {
    let mut modules = Vec::new();
    let mut waiting = vec![String::new()];
    while let Some(folder) = waiting.pop() {
        let pom = project.source(&join(&folder, "pom.xml"));
        let names = pom.split("<module>").skip(1).filter_map(|rest| rest.split('<').next());
        let names = names.map(|name| name.trim().trim_start_matches("./").trim_end_matches('/'));
        waiting.extend(names.filter(|name| !name.is_empty()).map(|name| join(&folder, name)));
        modules.push(folder);
    }
    modules
}
