use super::draft::Draft;
use super::project::Project;
use crate::Result;

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    let Some(file) =
        ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|file| project.has(file))
    else {
        return Ok(None);
    };
    let text = project.text(file)?;
    let targets: Vec<&str> = (text.lines().filter(|line| !line.starts_with(['\t', '#'])))
        .filter_map(|line| line.split_once(':'))
        .filter(|(names, rest)| {
            !names.contains('=') && !rest.trim_start_matches(':').starts_with('=')
        })
        .flat_map(|(names, _)| names.split_whitespace())
        .collect();
    let first_of =
        |names: &[&'static str]| names.iter().copied().find(|name| targets.contains(name));

    let mut draft = Draft {
        project: "Make",
        comment: "Make. Nothing is warm, since few Makefiles know all that a file depends on.",
        tools: vec![("make", "install make")],
        toolchain: "make --version".into(),
        ..Draft::default()
    };
    if [".c", ".cc", ".cpp"].iter().any(|end| project.has_ending(end)) {
        draft.toolchain.push_str(" && cc --version");
    }
    let build = first_of(&["all", "build"]);
    if let Some(target) = first_of(&["lint"]).or(build) {
        draft.guard(format!("make-{target}"), format!("make {target}"));
    }
    if let Some(target) = first_of(&["test", "tests", "check"]) {
        let first = build.map(|build| format!("make {build} && ")).unwrap_or_default();
        draft.suite("make-test", format!("{first}make {target}"), None);
    }
    Ok(Some(draft))
}
