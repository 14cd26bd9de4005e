//! Decides what the checks of a run get from this machine: their variables, and their sandbox.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::options::CheckOptions;
use crate::check::{Environment, Sandbox};
use crate::config::{Config, EnvTable, LocalCheck, SandboxTable};
use crate::engine::checkout_leaks::{self, CheckoutLeak, CheckoutLeakScan};
use crate::engine::{Inputs, Workspace};
use crate::events::Note;
use crate::model::redact;
use crate::store::State;
use crate::{Result, TreeError};

/// Returns the variables and the sandbox that `policy` gives to `checks`.
pub(super) fn prepare(
    workspace: &Workspace<'_>,
    inputs: &Inputs<'_>,
    checks: &[&LocalCheck],
    options: &CheckOptions,
    policy: &Config,
) -> Result<(Environment, Option<Sandbox>)> {
    let mut environment = environment_for(inputs, &policy.env, options);
    if checks.is_empty() {
        return Ok((environment, None));
    }
    let Some(table) = options.sandbox_under(policy) else {
        keep_from_checkout(&mut environment, checks, workspace);
        return Ok((environment, None));
    };
    // A sandbox shows the folders that variables such as `PATH` name, so a change must not choose those.
    let ruling = &inputs.policy.config;
    let opening = if options.sandbox_under(ruling).is_some() { ruling } else { policy };
    let opening = environment_for(inputs, &opening.env, options);
    let sandbox = sandbox_for(workspace, table, &opening, options.signing_key.as_ref())?;
    Ok((environment.in_sandbox(&sandbox.home), Some(sandbox)))
}

/// Makes a sandbox that keeps the repository, the state of all repositories and `key` from checks.
pub(in crate::engine) fn sandbox_for(
    workspace: &Workspace<'_>,
    table: SandboxTable,
    environment: &Environment,
    key: Option<&PathBuf>,
) -> Result<Sandbox> {
    let Workspace { user, state, .. } = workspace;
    let mut private = Vec::from_iter(user.folders().map(PathBuf::from).chain(key.cloned()));
    private.extend(user.checkouts()?.into_iter().map(|(folder, _)| folder));
    private.extend(State::home().into_iter().chain([state.root.clone(), state.slots.clone()]));
    Ok(Sandbox::new(table, environment, private))
}

/// Says why no sandbox can be made from `table` on this machine, if that is plain without a try.
pub(in crate::engine) fn sandbox_problem(
    workspace: &Workspace<'_>,
    inputs: &Inputs<'_>,
    table: &SandboxTable,
    options: &CheckOptions,
) -> Result<Option<String>> {
    let environment = environment_for(inputs, &inputs.policy.config.env, options);
    let key = options.signing_key.as_ref();
    match sandbox_for(workspace, table.clone(), &environment, key)?.require_possible() {
        Ok(_) => Ok(None),
        Err(TreeError::Unmeasured { reason, .. }) => Ok(Some(reason)),
        Err(TreeError::Fatal(error)) => Err(error),
    }
}

/// Returns the variables that `table` gives to checks. The secrets of the run's own policy are masked
/// whatever it says, and so are those that landgate itself holds.
fn environment_for(inputs: &Inputs<'_>, table: &EnvTable, options: &CheckOptions) -> Environment {
    let Inputs { policy, remotes, forge, .. } = inputs;
    let mut environment = Environment::new(std::env::vars_os(), table, &options.pass_env);
    let url = remotes.main.as_deref().and_then(|name| remotes.user.configured_url(name));
    let password = url.as_deref().and_then(redact::password_in);
    for secret in forge.token_in_use().as_deref().into_iter().chain(password) {
        environment.mask_also(secret.as_bytes());
    }
    for name in policy.config.env.secret.iter().filter(|name| !table.secret.contains(name)) {
        if let Some(value) = std::env::var_os(name.as_str()) {
            environment.mask_also(value.as_bytes());
        }
    }
    environment
}

/// Closes the ways from `checks` into the user's checkout, and warns of those that stay open.
fn keep_from_checkout(
    environment: &mut Environment,
    checks: &[&LocalCheck],
    Workspace { user, observer, .. }: &Workspace<'_>,
) {
    for folder in checkout_leaks::keep_off_path(environment, user) {
        observer.note(Note::TakenOffPath(&folder));
    }
    let scan = CheckoutLeakScan { user, environment, checks };
    for CheckoutLeak { cause, remedy } in &scan.leaks() {
        observer.note(Note::CheckoutReachable { cause, remedy });
    }
    if let Some(path) = scan.python_path() {
        environment.set_unless_given("PYTHONPATH", path);
    }
}
