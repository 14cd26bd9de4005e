use super::draft::Draft;
use super::project::Project;
use crate::Result;

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    if !project.has("pom.xml") {
        return Ok(None);
    }
    let (maven, tool) = match project.has("mvnw") {
        true => ("./mvnw -B", ("java", "install a JDK")),
        false => ("mvn -B", ("mvn", "install Maven")),
    };
    let mut draft = Draft {
        project: "Maven",
        comment: "Maven can run the classes of removed sources, so `target` is not warm.",
        tools: vec![tool],
        toolchain: format!("{maven} --version"),
        ..Draft::default()
    };
    let pom = project.text("pom.xml")?;
    let mut maven = maven.to_owned();
    if pom.contains("<module>") {
        draft.comment = "Maven. In ~/.m2 or a warm `target`, it would find what a change removes.";
        // Apache RAT, which checks every file for a licence, knows to skip this name.
        draft.warm = Some(".repository");
        maven.push_str(" -Dmaven.repo.local=.repository");
    }
    draft.guard("maven-compile", format!("{maven} test-compile"));
    if project.files().any(|file| file.contains("src/test/")) {
        // `verify` often signs too, which takes a key, so it is only for integration tests.
        let (phase, junit) = match pom.contains("maven-failsafe-plugin") {
            true => ("verify", "**/{surefire,failsafe}-reports/TEST-*.xml"),
            false => ("test", "**/surefire-reports/TEST-*.xml"),
        };
        draft.suite("maven-test", format!("{maven} --fail-at-end {phase}"), Some(junit));
    }
    Ok(Some(draft))
}
