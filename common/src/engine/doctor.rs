//! Tests each part of a set-up, and goes on past those that are broken.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::changes::Selection;
use super::own_code::OwnCode;
use super::policy::{Policy, PolicyOrigin};
use super::session::{Request, Session};
use super::workplace::Workplace;
use crate::check::Environment;
use crate::config::{AnyCheck, Check, FILE_NAME};
use crate::git::{self, Upkeep, UserRepo};
use crate::model::asked::Asked;
use crate::process::cancel;
use crate::store::State;
use crate::{Error, ErrorKind, Observer, Result};

const PARTS: [&str; 8] =
    ["git", "repository", "state", "remote", "config", "forge", "token", "isolation"];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub part: String,
    pub health: Health,
    pub message: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    Ok,
    /// Nothing is broken, but some commands need more.
    Limited,
    Problem,
    Untested,
}

pub struct Doctor<'a> {
    pub folder: Option<&'a Path>,
    pub asked: &'a Asked,
    pub request: Request,
    pub upkeep: Upkeep,
    pub observer: &'a dyn Observer,
}

#[derive(Default)]
struct Chart {
    diagnoses: Vec<Diagnosis>,
    /// Trouble that rebuilding the scratch repository may mend.
    damage: Option<Error>,
}

impl Chart {
    fn enter(&mut self, part: &str, health: Health, message: String, remedy: Option<String>) {
        self.diagnoses.push(Diagnosis { part: part.to_owned(), health, message, remedy });
    }

    fn ok(&mut self, part: &str, message: String) {
        self.enter(part, Health::Ok, message, None);
    }

    fn limited(&mut self, part: &str, message: impl Into<String>, remedy: &str) {
        self.enter(part, Health::Limited, message.into(), Some(remedy.to_owned()));
    }

    /// An error is entered as a problem with `part`.
    fn test<T>(&mut self, part: &str, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        if error.kind == ErrorKind::Scratch {
            self.damage = Some(error.clone());
        }
        self.enter(part, Health::Problem, error.message, Some(error.remedy));
        None
    }
}

impl Doctor<'_> {
    /// `place` is what came of opening the usual one. Every part gets at least one diagnosis.
    pub fn examine(&self, place: Result<Workplace<'_>>) -> Result<Vec<Diagnosis>> {
        let mut chart = Chart::default();
        self.fill(&mut chart, place);
        cancel::check()?;
        // The gates mend this by themselves, so it is a problem only if it outlasts a rebuild.
        if let (Some(damage), Upkeep::Reuse) = (chart.damage.take(), self.upkeep) {
            return Err(damage);
        }
        for part in PARTS {
            if chart.diagnoses.iter().all(|diagnosis| diagnosis.part != part) {
                chart.enter(part, Health::Untested, "it needs a part above".into(), None);
            }
        }
        chart
            .diagnoses
            .sort_by_key(|diagnosis| PARTS.iter().position(|part| *part == diagnosis.part));
        Ok(chart.diagnoses)
    }

    /// Gives up only where nothing more can be tested.
    fn fill(&self, chart: &mut Chart, place: Result<Workplace<'_>>) -> Option<()> {
        let version = chart.test("git", git::require_supported_git())?;
        chart.ok("git", version.clone());
        let user = chart.test("repository", UserRepo::discover(self.folder))?;
        chart.ok("repository", user.root().display().to_string());

        let spare;
        let place = match chart.test("state", place) {
            Some(place) => {
                chart.ok("state", place.state.root.display().to_string());
                place
            }
            None => {
                spare = tempfile::tempdir().ok()?;
                let state = State { root: spare.path().join("state") };
                let (offline, upkeep) = (self.request.offline, Upkeep::Reuse);
                Workplace::at(user, state, version, self.asked, offline, upkeep, self.observer)
                    .ok()?
            }
        };

        let mut session = self.reach_base(chart, &place)?;
        if let Some(policy) = self.read_policy(chart, &session) {
            session.policy = policy;
        }
        let config = &session.policy.config;
        let environment = Environment::new(std::env::vars_os(), &config.env, &[]);
        let checks = config.all_checks();
        let checks: Vec<&Check> = checks.iter().filter_map(AnyCheck::local).collect();
        find_tools(chart, &checks, &environment);
        let routes = OwnCode { user: &place.user, environment: &environment, checks: &checks }
            .routes_in_depth();
        if routes.is_empty() {
            chart.ok("isolation", "no way from a check to your checkout was found".into());
        }
        for route in routes {
            chart.enter("isolation", Health::Problem, route.cause, Some(route.remedy));
        }
        ask_forge(chart, &session)
    }

    /// Where the remote fails, the clone's last commit stands in for the base.
    fn reach_base<'p>(&self, chart: &mut Chart, place: &'p Workplace<'p>) -> Option<Session<'p>> {
        // An empty policy, so that a broken one does not pass for a broken remote.
        let request = Request { config: Some("/dev/null".into()), ..self.request.clone() };
        let open = |request: &Request| Session::open(place, request, &Selection::Branches);
        let Some(session) = chart.test("remote", open(&request)) else {
            let local = Request { base: Some("HEAD".into()), remote: None, ..request };
            return open(&local).ok();
        };
        let base =
            format!("the base is {} at {}", session.base.name, session.base.tip.commit.short());
        if session.pull_remote().is_none() {
            chart.limited("remote", format!("there is none; {base}"), "for pull requests, add one");
        } else if request.offline || session.base.branch.is_none() {
            chart.enter("remote", Health::Untested, format!("not contacted; {base}"), None);
        } else {
            chart.ok("remote", base);
        }
        Some(session)
    }

    fn read_policy(&self, chart: &mut Chart, session: &Session<'_>) -> Option<Policy> {
        let user = &session.place.user;
        let read = match &self.request.config {
            Some(file) => Policy::of_file(file),
            None => Policy::of_base(session.scratch(), session.base.tip.tree, user, self.observer),
        };
        let policy = chart.test("config", read)?;
        let name = match &policy.origin {
            PolicyOrigin::File(file) => file.display().to_string(),
            PolicyOrigin::Base => {
                // It will rule once it has landed.
                let own = user.root().join(FILE_NAME);
                if own.exists() {
                    chart.test("config", Policy::of_file(&own));
                }
                format!("the base's {FILE_NAME}")
            }
            PolicyOrigin::None => {
                let remedy = "run `landgate init`, and land the file that it writes";
                chart.limited("config", format!("the base has no {FILE_NAME}"), remedy);
                return Some(policy);
            }
        };
        let checks: Vec<String> =
            policy.config.all_checks().iter().map(|check| check.name().to_owned()).collect();
        match checks.is_empty() {
            true => chart.limited(
                "config",
                format!("{name} has no check"),
                "add a [suite.NAME] with `run`",
            ),
            false => chart.ok("config", format!("{name} has {}", checks.join(", "))),
        }
        Some(policy)
    }
}

/// Only `toolchain` is looked at: it runs first, so its programs cannot come from `setup`.
fn find_tools(chart: &mut Chart, checks: &[&Check], environment: &Environment) {
    let scripts = checks.iter().filter_map(|check| check.table.toolchain.as_ref()?.words().pop());
    let mut tools: Vec<&str> = (scripts.filter_map(|script| script.to_str()))
        .flat_map(|script| script.split("&&"))
        .filter_map(|command| match command.split_whitespace().collect::<Vec<_>>()[..] {
            [tool, .., "--version" | "version" | "-V" | "-VV"] => Some(tool),
            _ => None,
        })
        .filter(|tool| tool.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
        .collect();
    tools.sort_unstable();
    tools.dedup();
    for tool in tools.into_iter().filter(|tool| environment.find(tool).is_none()) {
        let message = format!("a check needs `{tool}`, which is not on PATH");
        chart.enter(
            "config",
            Health::Problem,
            message,
            Some(format!("install {tool}, or mend PATH")),
        );
    }
}

fn ask_forge(chart: &mut Chart, session: &Session<'_>) -> Option<()> {
    if session.request.offline {
        chart.enter("forge", Health::Untested, "not contacted (--offline)".into(), None);
        return None;
    }
    let Some(location) = chart.test("forge", session.forge_location())? else {
        let remedy = "to list pull requests and to vote, pass --forge-url URL";
        chart.limited("forge", "the remote is on none that is known", remedy);
        return None;
    };
    let forge = location.connect(session.place.observer);
    let branch = session.base_branch().unwrap_or("main");
    if chart.test("forge", forge.open_pulls(branch)).is_some() {
        chart.ok("forge", format!("{} answers at {}", location.kind, location.web_url()));
    }

    let Some(source) = location.token_source() else {
        let variable = format!("{}_TOKEN", location.kind).to_uppercase();
        let remedy =
            format!("to vote or land, set {variable}; docs/forges.md says where it may go");
        chart.limited("token", "there is none for this forge", &remedy);
        return None;
    };
    let account = chart.test("token", forge.account())?;
    let rights = forge.can_push().and_then(|can_push| match can_push {
        true => forge.has_write_access(&account),
        false => Err(Error::new(
            ErrorKind::Forge,
            format!("{source} is {account}'s, who cannot push, so votes by it do not count"),
            "give the account write access, or use another's token",
        )),
    });
    chart.test("token", rights)?;
    chart.ok("token", format!("{source} is {account}'s, who can push"));
    Some(())
}
