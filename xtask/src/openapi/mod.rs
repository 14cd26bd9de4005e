//! Holds what the clients send to the fake forges, and what those reply, against the published APIs.

mod description;
mod schema;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::description::{Description, Exchange};

/// GitHub publishes its descriptions in these npm packages.
const REST_PACKAGE: &str = "@octokit/openapi@24.0.0";
const GRAPHQL_PACKAGE: &str = "@octokit/graphql-schema@16.0.0";
const CONVERTER_PACKAGE: &str = "swagger2openapi@7.0.8";
/// These describe github.com, and the oldest GitHub Enterprise Server in the package.
const REST_FILES: [&str; 2] = ["api.github.com.json", "ghes-3.17.json"];
/// Here GitLab's description contradicts the examples in its API's documentation, which the fake follows. It
/// calls a field a string if its source declares no type.
const GITLAB_ERRATA: [&str; 6] = [
    "/access_level: want string, but got number",
    "/approvals_before_merge: want string, but got number",
    "/draft: want string, but got boolean",
    "/versions: reply/N/id: want string, but got number",
    "/approved_by: want object, but got array",
    "/reviewers: query/per_page: there is no such field",
];

#[derive(clap::Args)]
pub struct Args {
    /// An OpenAPI 3 description of GitHub in JSON, in place of those from npm
    #[arg(long, value_name = "FILE")]
    github: Option<PathBuf>,
    /// GitLab's doc/api/openapi/openapi_v2.yaml. Without it, GitLab is not checked
    #[arg(long, value_name = "URL|FILE")]
    gitlab: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("landgate-openapi-").tempdir()?;
    let folder = folder.path();
    let github = match &args.github {
        Some(file) => vec![file.clone()],
        None => fetch_rest(folder)?,
    };
    let log = record(folder)?;
    let exchanges =
        serde_json::Deserializer::from_reader(std::io::BufReader::new(File::open(&log)?));
    let exchanges: Vec<Exchange> = exchanges.into_iter().collect::<Result<_, _>>()?;

    let mut is_valid = true;
    for file in &github {
        is_valid &= check(file, Description::github(load(file)?), &[], &exchanges)?;
    }
    is_valid &= check_graphql(folder, &log)?;
    match &args.gitlab {
        Some(source) => {
            let file = &fetch_gitlab(source, folder)?;
            is_valid &= check(file, Description::gitlab(load(file)?), &GITLAB_ERRATA, &exchanges)?;
        }
        None => println!("GitLab: not checked; name its description with --gitlab"),
    }
    ensure!(is_valid, "a client or a fake differs from the published API: mend what is listed");
    Ok(())
}

fn fetch_rest(folder: &Path) -> Result<Vec<PathBuf>> {
    let archive = output(Command::new("npm").args(["pack", "--silent", REST_PACKAGE]), folder)?;
    let files = REST_FILES.map(|name| format!("package/generated/{name}"));
    output(Command::new("tar").args(["-xzf", archive.trim()]).args(&files), folder)?;
    Ok(files.iter().map(|file| folder.join(file)).collect())
}

/// GitLab publishes Swagger 2, in no package. The converter takes an address as well as a file.
fn fetch_gitlab(source: &str, folder: &Path) -> Result<PathBuf> {
    let file = folder.join("gitlab.json");
    let mut convert = Command::new("npx");
    convert.args(["--yes", CONVERTER_PACKAGE, "--patch", "--warnOnly", source, "-o"]).arg(&file);
    output(&mut convert, Path::new(".")).map(|_| file)
}

/// Runs the clients' tests, in which the fakes log each exchange. Returns the log.
fn record(folder: &Path) -> Result<PathBuf> {
    let log = folder.join("exchanges.jsonl");
    let mut tests = crate::build::tool(env!("CARGO"));
    tests.args(["test", "--quiet", "--workspace", "--test", "forge"]);
    output(tests.env("LANDGATE_TEST_EXCHANGES", &log), Path::new(env!("CARGO_MANIFEST_DIR")))?;
    Ok(log)
}

fn load(file: &Path) -> Result<Value> {
    let text =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let document: Value = serde_json::from_str(&text)?;
    ensure!(document["openapi"].is_string(), "{} is not OpenAPI 3", file.display());
    Ok(document)
}

fn check(
    file: &Path,
    mut description: Description,
    errata: &[&str],
    exchanges: &[Exchange],
) -> Result<bool> {
    let mut problems = BTreeSet::new();
    for exchange in exchanges {
        problems.extend(description.check(exchange)?);
    }
    problems.retain(|problem| !errata.iter().any(|erratum| problem.ends_with(erratum)));
    let name = file.file_name().unwrap_or_default().display();
    println!("{name}: {} operations, {} mismatches", description.seen.len(), problems.len());
    for request in &description.uncovered {
        println!("  not described: {request}");
    }
    for problem in &problems {
        println!("  {problem}");
    }
    ensure!(!description.seen.is_empty(), "{name} describes none of the requests");
    Ok(problems.is_empty())
}

fn check_graphql(folder: &Path, log: &Path) -> Result<bool> {
    let install = ["install", "--silent", "--ignore-scripts", "--prefix", ".", GRAPHQL_PACKAGE];
    output(Command::new("npm").args(install), folder)?;
    fs::write(folder.join("check.mjs"), include_str!("graphql.mjs"))?;
    let status = Command::new("node").arg("check.mjs").arg(log).current_dir(folder).status();
    Ok(status.context("cannot run `node`: install Node.js")?.success())
}

fn output(command: &mut Command, folder: &Path) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.current_dir(folder).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run `{program}`: put it on PATH"))?;
    let text = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "{command:?} failed\n{text}");
    Ok(text.into())
}
