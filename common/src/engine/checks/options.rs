//! What the command line says about checks.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::config::{
    Check, CheckKind, CheckTable, Config, FILE_NAME, LocalCheck, SandboxTable, VariableName,
};
use crate::engine::Policy;
use crate::{Error, Result};

/// What the user said about how checks are run.
#[derive(Clone, Debug)]
pub struct CheckOptions {
    /// A `-- COMMAND`, which takes the place of the policy's checks.
    pub command: Option<CheckTable>,
    pub pass_env: Vec<VariableName>,
    pub rerun: bool,
    pub jobs: NonZeroUsize,
    /// Checks run in the sandbox, even if the policy does not ask for that.
    pub sandbox: bool,
    /// An untrusted change may run outside the sandbox, and on the CI.
    pub trust: bool,
    /// The SSH private key with which new passes are signed and shared.
    pub signing_key: Option<PathBuf>,
}

impl CheckOptions {
    /// The options that leave all else to the policy.
    pub fn of_policy(jobs: NonZeroUsize, signing_key: Option<PathBuf>) -> Self {
        Self {
            command: None,
            pass_env: Vec::new(),
            rerun: false,
            jobs,
            sandbox: false,
            trust: false,
            signing_key,
        }
    }

    /// The sandbox that checks get under `policy`, if any.
    pub(in crate::engine) fn sandbox_under(&self, policy: &Config) -> Option<SandboxTable> {
        policy.sandbox.clone().or(self.sandbox.then(SandboxTable::default))
    }

    /// The command, or else the policy's checks of `kind`. With no kind, those are all of its checks.
    pub(in crate::engine) fn choose(
        &self,
        policy: &Policy,
        kind: Option<CheckKind>,
    ) -> Result<Vec<Check>> {
        let configured = kind.map_or(policy.config.all_checks(), |kind| policy.config.checks(kind));
        let kind = kind.unwrap_or(CheckKind::Suite);
        if let Some(table) = self.command.clone() {
            let name = "command".to_owned();
            return Ok(vec![Check::Local(Box::new(LocalCheck { name, kind, table }))]);
        } else if !configured.is_empty() {
            return Ok(configured);
        }
        let table = format!("[{kind}.NAME]");
        let (cause, remedy) = match policy.label() {
            Some(file) => {
                (format!("{file} has no {table}"), format!("add a {table} with `run = \"…\"`"))
            }
            None => (
                format!("the base has no {FILE_NAME}"),
                format!("have `landgate init` write a {table}"),
            ),
        };
        Err(Error::config(
            format!("there is no {kind} to run: {cause}"),
            format!("give a command after `--`, as in `-- make test`, or {remedy}"),
        ))
    }
}
