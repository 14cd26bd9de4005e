//! `doctor`: tests each part of a set-up, and goes on past those that are broken.

mod landing;

use schemars::JsonSchema;
use serde::Serialize;

use crate::check::Environment;
use crate::config::{Check, CheckKind, FILE_NAME, LocalCheck, SandboxTable};
use crate::engine::checkout_leaks::{CheckoutLeakScan, keep_off_path};
use crate::engine::{
    ForgeAccess, Inputs, Invocation, Policy, PolicyOrigin, Selection, Source, Workspace,
    sandbox_for,
};
use crate::git::{self, Committer, ScratchMode, UserRepo};
use crate::model::{Base, Conclude, Conclusion, ForgeKind};
use crate::process::signals;
use crate::store::State;
use crate::{Error, ErrorKind, Result, TreeError};

/// What the tests of a set-up found.
#[derive(Default)]
pub struct DoctorResult {
    /// Each part has at least one diagnosis, and they are in the order of [`Part`].
    pub diagnoses: Vec<Diagnosis>,
    pub has_suite: bool,
    /// An error that rebuilding the scratch repository may mend.
    damage: Option<Error>,
}

/// One finding about one part of the set-up.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Diagnosis {
    pub part: Part,
    pub health: Health,
    pub message: String,
    pub remedy: Option<String>,
}

/// A part of the user's set-up that `doctor` tests, such as git, the remote or the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Git,
    Repository,
    State,
    Remote,
    Config,
    Forge,
    Token,
    /// Whether the queue can land on the base, under the forge's rules. It takes a token, and a queue
    /// or a protected base.
    Landing,
    Isolation,
    /// Whether checks can be put in a sandbox.
    Sandbox,
}

/// How well a part works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    Ok,
    /// Nothing is broken, but some commands need more.
    Limited,
    Problem,
    Untested,
}

pub fn doctor(invocation: &Invocation<'_>, source: &Source) -> Result<DoctorResult> {
    invocation.rebuilding_if_damaged(|mode| {
        let workspace = Workspace::open(invocation, None, source.offline, mode);
        let mut found = DoctorResult::default();
        found.examine(invocation, source, workspace.as_ref().map_err(Error::clone));
        let result = signals::check().and_then(|()| match found.damage.take() {
            // The gates mend such damage by themselves, so it is a problem only if it outlasts a rebuild.
            Some(damage) if mode == ScratchMode::Reuse => Err(damage),
            _ => Ok(found.with_every_part()),
        });
        if let Ok(workspace) = &workspace {
            workspace.record_outcome(&result);
        }
        result
    })
}

impl DoctorResult {
    pub fn problems(&self) -> usize {
        self.diagnoses.iter().filter(|diagnosis| diagnosis.health == Health::Problem).count()
    }

    /// Gives up, by returning `None`, only where nothing more can be tested.
    fn examine(
        &mut self,
        invocation: &Invocation<'_>,
        source: &Source,
        usual: Result<&Workspace<'_>>,
    ) -> Option<()> {
        let version = self.test(Part::Git, git::require_supported_git())?;
        self.ok(Part::Git, version);
        let user = self.test(Part::Repository, UserRepo::discover(invocation.folder))?;
        self.ok(Part::Repository, user.root().display().to_string());

        let (folder, temporary);
        let workspace = if let Some(workspace) = self.test(Part::State, usual) {
            self.ok(Part::State, workspace.state.root.display().to_string());
            workspace
        } else {
            folder = tempfile::tempdir().ok()?;
            let state = Some(State::at(folder.path().join("state")));
            temporary =
                Workspace::open(invocation, state, source.offline, ScratchMode::Reuse).ok()?;
            &temporary
        };

        let inputs = self.test_remote(workspace, source)?;
        let status_name = inputs.status_name();
        let config =
            self.test_policy(workspace, source, &inputs.base).unwrap_or(inputs.policy).config;
        let mut environment = Environment::new(std::env::vars_os(), &config.env, &[]);
        keep_off_path(&mut environment, &user);
        self.has_suite = !config.checks(CheckKind::Suite).is_empty();
        let attributes = workspace.scratch.attributes(inputs.base.tip.tree);
        let has_merge_rules = attributes.and_then(|it| it.mention("merge=", &workspace.scratch));
        self.diagnoses.extend(landing::unresolved_by_forge(&config, has_merge_rules == Ok(true)));
        let checks = [config.all_checks(), config.resolvers()].concat();
        let checks: Vec<&LocalCheck> = checks.iter().filter_map(Check::local).collect();
        self.test_tools(&checks, &environment);

        self.test_sandbox(workspace, config.sandbox.clone(), &environment);
        let scan = CheckoutLeakScan { user: &user, environment: &environment, checks: &checks };
        let leaks = if config.sandbox.is_some() { Vec::new() } else { scan.find_with_python() };
        if leaks.is_empty() {
            self.ok(Part::Isolation, "no way from a check to your checkout was found".into());
        }
        for leak in leaks {
            self.add(Part::Isolation, Health::Problem, leak.cause, Some(&leak.remedy));
        }
        if source.offline {
            self.add(Part::Forge, Health::Untested, "not contacted (--offline)".into(), None);
            return None;
        }
        let access = ForgeAccess::new(&inputs.remotes, source, config.forge.kind);
        self.test_forge(&access, &inputs.base)?;
        // Only a base on a remote has rules that could stop a landing.
        inputs.base.remote()?;
        let branch = inputs.base.branch_name().ok()?;
        let setup = landing::Setup {
            method: config.merge.method,
            signs_commits: user.signs_commits(),
            commit_error: Committer::new(&user, &workspace.scratch).err(),
            config: &config,
            status_name: status_name.ok()?,
            tip: inputs.base.tip.commit,
        };
        self.diagnoses.extend(setup.diagnose(branch, &*access.require_client().ok()?));
        Some(())
    }

    /// If the remote fails, the clone's last commit stands in for the base.
    fn test_remote<'w>(
        &mut self,
        workspace: &'w Workspace<'w>,
        source: &Source,
    ) -> Option<Inputs<'w>> {
        // An empty policy keeps a broken one from passing for a broken remote.
        let source = Source { config: Some("/dev/null".into()), ..source.clone() };
        let open = |source: &Source| Inputs::pin(workspace, source, &Selection::Branches);
        let Some(inputs) = self.test(Part::Remote, open(&source)) else {
            return open(&Source { base: Some("HEAD".into()), remote: None, ..source }).ok();
        };
        let base =
            format!("the base is {} at {}", inputs.base.name, inputs.base.tip.commit.short());
        if inputs.remotes.main.is_none() {
            self.limited(
                Part::Remote,
                format!("there is none; {base}"),
                "for pull requests, add one",
            );
        } else if source.offline || inputs.base.branch.is_none() {
            self.add(Part::Remote, Health::Untested, format!("not contacted; {base}"), None);
        } else {
            self.ok(Part::Remote, base);
        }
        Some(inputs)
    }

    fn test_policy(
        &mut self,
        workspace: &Workspace<'_>,
        source: &Source,
        base: &Base,
    ) -> Option<Policy> {
        let Workspace { user, scratch, observer, .. } = workspace;
        let of_base = || Policy::of_base(scratch, base.tip, user, *observer)?.if_it_loads();
        let policy = self
            .test(Part::Config, source.config.as_deref().map_or_else(of_base, Policy::of_file))?;
        // The work tree's copy will rule once it has landed.
        let own = user.root().join(FILE_NAME);
        if policy.origin == PolicyOrigin::Base && own.exists() {
            self.test(Part::Config, Policy::of_file(&own));
        }
        let checks = policy.config.all_checks();
        let names: Vec<&str> = checks.iter().map(Check::name).collect();
        match policy.label() {
            None => {
                let remedy = "run `landgate init`, and land the file that it writes";
                self.limited(Part::Config, format!("the base has no {FILE_NAME}"), remedy);
            }
            Some(file) if names.is_empty() => {
                self.limited(
                    Part::Config,
                    format!("{file} has no check"),
                    "add a [suite.NAME] with `run`",
                );
            }
            Some(file) => self.ok(Part::Config, format!("{file} has {}", names.join(", "))),
        }
        Some(policy)
    }

    /// Only `toolchain` is looked at: it runs first, so its programs cannot come from `setup`.
    fn test_tools(&mut self, checks: &[&LocalCheck], environment: &Environment) {
        let scripts =
            checks.iter().filter_map(|check| check.table.toolchain.as_ref()?.argv().pop());
        let tools = (scripts.filter_map(|script| script.to_str()))
            .flat_map(|script| script.split("&&"))
            .filter_map(|command| match command.split_whitespace().collect::<Vec<_>>()[..] {
                [tool, .., "--version" | "version" | "-V" | "-VV"] => Some(tool),
                _ => None,
            })
            .filter(|tool| tool.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
        for tool in std::collections::BTreeSet::from_iter(tools) {
            if environment.find(tool).is_none() {
                let message = format!("a check needs `{tool}`, which is not on PATH");
                self.add(
                    Part::Config,
                    Health::Problem,
                    message,
                    Some(&format!("install {tool}, or mend PATH")),
                );
            }
        }
    }

    fn test_sandbox(
        &mut self,
        workspace: &Workspace<'_>,
        table: Option<SandboxTable>,
        environment: &Environment,
    ) -> Option<()> {
        let is_required = table.is_some();
        let sandbox = sandbox_for(workspace, table.unwrap_or_default(), environment, None);
        match self.test(Part::Sandbox, sandbox)?.probe() {
            Ok(()) if is_required => self.ok(Part::Sandbox, "every check runs in one".into()),
            Ok(()) => self.ok(Part::Sandbox, "one can be made; `[sandbox]` turns it on".into()),
            Err(TreeError::Unmeasured { reason, remedy, .. }) => {
                let health = if is_required { Health::Problem } else { Health::Limited };
                self.add(Part::Sandbox, health, format!("a check {reason}"), Some(&remedy));
            }
            Err(TreeError::Fatal(error)) => self.test(Part::Sandbox, Err(error))?,
        }
        Some(())
    }

    /// Tests whether the forge answers, and what the token may do there.
    fn test_forge(&mut self, access: &ForgeAccess<'_>, base: &Base) -> Option<()> {
        let Some(location) = self.test(Part::Forge, access.location())? else {
            let remedy = "to list pull requests and to vote, set GITEA_URL, GITLAB_HOST or GH_HOST to the forge's address, or pass --forge-url URL";
            self.limited(
                Part::Forge,
                "the remote is on none that is known, and only pull requests need one".into(),
                remedy,
            );
            return None;
        };
        let forge = access.require_client().ok()?;
        let pulls = self.test(Part::Forge, forge.open_pulls(base.branch_name().unwrap_or("main")));
        if pulls.is_some() {
            self.ok(Part::Forge, format!("{} answers at {}", location.kind, location.web_url()));
        }

        let Some(token) = location.token_source() else {
            let variable = format!("{}_TOKEN", location.kind).to_uppercase();
            let remedy =
                format!("to vote or land, set {variable}; docs/forges.md says where it may go");
            self.limited(Part::Token, "there is none for this forge".into(), &remedy);
            return None;
        };
        let account = self.test(Part::Token, forge.account())?;
        // GitHub gives an app no role. What it may do shows in the base's rules.
        let is_app = location.kind == ForgeKind::GitHub && account.ends_with("[bot]");
        if !is_app && !self.test(Part::Token, forge.can_push())? {
            let message =
                format!("{token} is {account}'s, who cannot push, so votes by it do not count");
            let remedy = "give the account write access, or use another's token";
            self.add(Part::Token, Health::Problem, message, Some(remedy));
            return None;
        }
        self.test(Part::Token, forge.has_write_access(&account))?;
        // Comments can need a scope of their own, and the queue reads them before all else.
        if let Some(pull) = pulls.iter().flatten().next() {
            self.test(Part::Token, forge.comments(pull.number))?;
        }
        let standing =
            if is_app { "an app, whose own votes do not count" } else { "who has write access" };
        self.ok(Part::Token, format!("{token} is {account}'s, {standing}"));
        Some(())
    }

    fn add(&mut self, part: Part, health: Health, message: String, remedy: Option<&str>) {
        self.diagnoses.push(Diagnosis { part, health, message, remedy: remedy.map(str::to_owned) });
    }

    fn ok(&mut self, part: Part, message: String) {
        self.add(part, Health::Ok, message, None);
    }

    fn limited(&mut self, part: Part, message: String, remedy: &str) {
        self.add(part, Health::Limited, message, Some(remedy));
    }

    /// Returns the value, or adds the error as a problem with `part`.
    fn test<T>(&mut self, part: Part, result: Result<T>) -> Option<T> {
        if let Err(error) = &result {
            self.add(part, Health::Problem, error.message.clone(), Some(&error.remedy));
            if error.kind == ErrorKind::Scratch {
                self.damage = Some(error.clone());
            }
        }
        result.ok()
    }

    fn with_every_part(mut self) -> Self {
        use Part::{Config, Forge, Git, Isolation, Remote, Repository, Sandbox, State, Token};
        for part in [Git, Repository, State, Remote, Config, Forge, Token, Isolation, Sandbox] {
            if self.diagnoses.iter().all(|diagnosis| diagnosis.part != part) {
                self.add(part, Health::Untested, "it needs a part above".into(), None);
            }
        }
        self.diagnoses.sort_by_key(|diagnosis| diagnosis.part);
        self
    }
}

impl Conclude for DoctorResult {
    fn conclusion(&self) -> Conclusion {
        Conclusion::pass_if(self.problems() == 0)
    }
}
