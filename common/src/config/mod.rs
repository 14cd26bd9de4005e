//! Parses and validates `landgate.toml`. Every key is optional, and an unknown key is an error.

mod check;
mod edit;
mod resolve;
mod values;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::check::AnyTable;
use crate::model::{ForgeKind, Method, PathSet, Signer};
use crate::{Error, Result};

pub use check::{Check, CheckKind, CheckTable, CiCheck, CiTable, LocalCheck};
pub use resolve::ResolveTable;
pub use values::{
    BranchGlob, HostPath, JunitGlob, MemoryLimit, Program, PullRef, TimeLimit, VariableName,
};

pub const FILE_NAME: &str = "landgate.toml";
const VERSION: i64 = 1;
pub const MAX_BYTES: usize = 1 << 20;

/// The policy in `landgate.toml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The version of the file's format. It must be 1.
    version: Option<u32>,
    pub merge: MergeTable,
    guard: IndexMap<String, AnyTable>,
    suite: IndexMap<String, AnyTable>,
    pub resolve: IndexMap<String, ResolveTable>,
    pub env: EnvTable,
    pub forge: ForgeTable,
    pub votes: VotesTable,
    pub queue: QueueTable,
    pub sandbox: Option<SandboxTable>,
    pub share: ShareTable,
}

/// The `[merge]` table, which says how a change is put on the base.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MergeTable {
    pub method: Method,
    /// If true, `.gitattributes` may choose how a file is merged. It never does with `land = "forge"`.
    pub attributes: bool,
    pub message: MessageSource,
}

/// Where the body of a squash's message comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageSource {
    /// The messages of the change's commits.
    #[default]
    Commits,
    /// The pull request's description, or the commits' messages if there is none.
    Description,
}

impl Default for MergeTable {
    fn default() -> Self {
        Self { method: Method::default(), attributes: true, message: MessageSource::default() }
    }
}

/// The `[env]` table, which says what environment variables checks get.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EnvTable {
    /// These are passed to checks. When a value changes, the checks run again.
    pub pass: Vec<VariableName>,
    /// These are passed to checks, but their values are never hashed, stored or printed.
    pub secret: Vec<VariableName>,
    /// These are set to fixed values, in which `{tree}` stands for the checkout's folder.
    pub set: BTreeMap<VariableName, String>,
}

/// The `[forge]` table, for a forge that landgate does not recognise by its address.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeTable {
    pub kind: Option<ForgeKind>,
    pub pr_ref: Option<PullRef>,
}

/// The `[votes]` table, which says when a pull request is ready to land.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VotesTable {
    /// The number of approvals that a pull request needs.
    pub min: Option<usize>,
    /// The forge's checks that must be present and green on the head.
    pub required_checks: Vec<String>,
    /// The accounts that several voters share. Each voter gives a name with `--as`.
    pub shared_accounts: Vec<String>,
}

/// The `[queue]` table, which says what the queue takes, and how.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueTable {
    /// If the command names no change, only pull requests with this label are admitted.
    pub label: Option<String>,
    /// If the command names no change, the remote's branches that match are admitted.
    pub branches: Option<BranchGlob>,
    /// So many writers besides the author must have approved a pull request on the forge.
    pub approvals: usize,
    /// Pull requests with this label go first, and land during a pause.
    pub urgent: Option<String>,
    /// The most changes in one tested tree.
    pub batch: Option<NonZeroUsize>,
    pub land: LandBy,
    /// If true, the tree after each change must pass, and not only a batch's last. The default is true with
    /// `land = "forge"`, and otherwise false.
    pub steps: Option<bool>,
    /// If true, a change's branch is removed once it has landed, unless it has moved.
    pub delete_branches: bool,
    /// A change that edits any of these paths waits for consent.
    pub protect: PathSet,
    /// If true, a change under which fewer tests run waits for consent. It needs a check with `junit`.
    pub protect_tests: bool,
}

/// How the queue moves the base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LandBy {
    /// It pushes commits of its own, which needs the right to push to the base.
    #[default]
    Push,
    /// It has the forge merge each pull request, which needs only the right to merge.
    Forge,
}

/// The `[sandbox]` table. With it, every check runs in the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxTable {
    /// If true, checks have the host's network. The base's `setup` has it anyway.
    pub network: bool,
    /// Further paths that checks may read.
    pub read: Vec<HostPath>,
    /// Further paths that checks may write. All checks share them, so each can alter what the next finds.
    pub write: Vec<HostPath>,
}

/// The `[share]` table, which says whose signed passes stand in for a run.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ShareTable {
    /// The SSH public keys whose passes count.
    pub signers: Vec<Signer>,
    /// How long a pass counts. The default is "7d".
    max_age: Option<TimeLimit>,
}

impl ShareTable {
    pub fn max_age(&self) -> Duration {
        self.max_age.map_or(Duration::from_hours(7 * 24), |limit| limit.0)
    }
}

impl Config {
    /// Parses a policy. `origin` names the source of the bytes in error messages.
    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        check_size(bytes.len(), origin)?;
        let invalid = |cause: String, remedy: &str| {
            Error::config(format!("{origin} does not load: {cause}"), remedy)
        };
        let text = str::from_utf8(bytes)
            .map_err(|_| invalid("it is not UTF-8".into(), "save it as UTF-8"))?;
        // A carriage return would end up in the commands of a multi-line string.
        let text = text.replace("\r\n", "\n");
        let at_line = |error: toml::de::Error| {
            let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            invalid(
                format!("line {line}: {}", error.message()),
                "mend that line; docs/policy.md lists the keys",
            )
        };

        // The version is checked first, since a newer format's keys would be reported as unknown.
        let table: toml::Table = toml::from_str(&text).map_err(at_line)?;
        let version = table.get("version").and_then(toml::Value::as_integer).unwrap_or(VERSION);
        if version != VERSION {
            let remedy = if version > VERSION { "upgrade landgate" } else { "write `version = 1`" };
            let cause =
                format!("it has version {version}, and this landgate reads version {VERSION}");
            return Err(invalid(cause, remedy));
        }
        let mut policy = toml::de::DeTable::parse(&text).map_err(at_line)?;
        AnyTable::tag_variants(policy.get_mut());
        let config = Self::deserialize(toml::de::Deserializer::from(policy)).map_err(at_line)?;
        match config.contradiction() {
            Some((cause, remedy)) => Err(invalid(cause, remedy)),
            None => Ok(config),
        }
    }

    /// Finds keys that are valid alone but not together, and returns the problem and its remedy.
    fn contradiction(&self) -> Option<(String, &'static str)> {
        let checks = self.all_checks();
        for LocalCheck { name, table, .. } in checks.iter().filter_map(Check::local) {
            let lacks = |keys: &str, remedy| Some((format!("`{name}` has {keys}"), remedy));
            if table.ready_timeout.is_some() && table.ready.is_none() {
                let remedy = "add a `ready` command, or remove the limit";
                return lacks("`ready_timeout` without `ready`", remedy);
            } else if !table.quarantine.is_empty() && table.junit.is_none() {
                let remedy = "say in `junit` where the test runner writes its results";
                return lacks("`quarantine` without `junit`", remedy);
            } else if table.warm.has_negation() {
                return lacks("a `!` pattern in `warm`", "name only the paths that are to be kept");
            } else if table.share && table.toolchain.is_none() {
                let remedy = "add a `toolchain` that prints the tools' versions, which differ between machines";
                return lacks("`share` without `toolchain`", remedy);
            }
        }
        for (name, table) in &self.resolve {
            if let Some((keys, remedy)) = table.contradiction() {
                return Some((format!("`resolve.{name}` has {keys}"), remedy));
            }
        }
        let has_junit = checks.iter().filter_map(Check::local).any(|it| it.table.junit.is_some());
        if self.queue.protect_tests && !has_junit {
            let cause = "`protect_tests` is set, but no check has `junit`".to_owned();
            return Some((
                cause,
                "say in a suite's `junit` where the test runner writes its results",
            ));
        }
        if self.queue.urgent.as_ref().is_some_and(|label| label.trim().is_empty()) {
            return Some(("`urgent` is empty".to_owned(), "name a label, or remove the key"));
        } else if self.queue.land == LandBy::Forge && self.queue.branches.is_some() {
            let cause = "`branches` is set, but a forge merges only pull requests".to_owned();
            return Some((cause, "remove either `branches` or `land`"));
        }
        let name = self.guard.keys().find(|name| self.suite.contains_key(*name))?;
        Some((format!("a guard and a suite are both called `{name}`"), "rename one"))
    }

    /// Whether the queue asks more of a pull request than that it is open.
    pub fn has_admission_rule(&self) -> bool {
        self.queue.label.is_some()
            || self.queue.approvals > 0
            || self.votes.min.is_some_and(|min| min > 0)
    }

    pub fn has_ci_check(&self) -> bool {
        self.all_checks().iter().any(|check| check.local().is_none())
    }

    /// Returns the guards, and then the suites.
    pub fn all_checks(&self) -> Vec<Check> {
        [self.checks(CheckKind::Guard), self.checks(CheckKind::Suite)].concat()
    }

    /// The commands of the `[resolve]` tables, in the form of checks.
    pub fn resolvers(&self) -> Vec<Check> {
        let checks = self.resolve.iter().filter_map(|(name, table)| table.as_check(name));
        checks.map(|check| Check::Local(Box::new(check))).collect()
    }

    /// Returns the checks of one kind, in the order of the file.
    pub fn checks(&self, kind: CheckKind) -> Vec<Check> {
        let tables = match kind {
            CheckKind::Guard => &self.guard,
            CheckKind::Suite => &self.suite,
        };
        tables.iter().map(|(name, table)| table.to_check(name, kind)).collect()
    }
}

pub fn check_size(bytes: usize, origin: &str) -> Result<()> {
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    let message = format!("{origin} is larger than 1 MiB");
    Err(Error::limit(message, "move long commands into scripts"))
}
