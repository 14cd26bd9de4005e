//! Builds the environment that a check sees from an allow-list, so that nobody's shell decides a
//! verdict. It also tells how the caller's shell differs from that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;

use super::mask::Secrets;
use crate::config::{EnvTable, VariableName};
use crate::model::variables::{is_forge_token, is_named_like_secret, may_pass_to_check};
use crate::model::{key, redact};

const BASICS: &[&str] = &["HOME", "LOGNAME", "PATH", "USER"];

/// These say where a toolchain is. Variables that choose a version or add flags, such as
/// `RUSTUP_TOOLCHAIN`, would overrule the tree, and are left out.
const TOOLCHAINS: &[&str] = &[
    "ANDROID_HOME",
    "ASDF_DATA_DIR",
    "ASDF_DIR",
    "DEVELOPER_DIR",
    "DOTNET_ROOT",
    "GOROOT",
    "JAVA_HOME",
    "M2_HOME",
    "MAVEN_HOME",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "PYENV_ROOT",
    "RBENV_ROOT",
    "RUSTUP_HOME",
    "SDKROOT",
    "VOLTA_HOME",
];

/// These say where a toolchain writes its downloads, and often its credentials too.
const CACHES: &[&str] = &[
    "CARGO_HOME",
    "COREPACK_HOME",
    "GOCACHE",
    "GOMODCACHE",
    "GOPATH",
    "GRADLE_USER_HOME",
    "PIP_CACHE_DIR",
    "PNPM_HOME",
    "UV_CACHE_DIR",
    "XDG_CACHE_HOME",
    "YARN_CACHE_FOLDER",
    "npm_config_cache",
];

const CERTIFICATES: &[&str] = &[
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// These match in upper or lower case.
const PROXIES: &[&str] = &["all_proxy", "http_proxy", "https_proxy", "no_proxy"];

const LANG: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
const FIXED: [(&str, &str); 3] = [("CI", "true"), ("LANG", LANG), ("TZ", "UTC")];

/// Why a check is given a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum VariableRole {
    Passed,
    Proxy,
    Secret,
    /// landgate or the policy sets it.
    Set,
}

/// The variables that a check is given. It is not `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Environment {
    given: BTreeMap<String, (VariableRole, OsString)>,
    /// `why-env` removes these variables again.
    unset: Vec<String>,
    /// The policy does not call these secrets, but a check may come by them, as from its parent's environment.
    undeclared: Vec<Vec<u8>>,
    /// The user has asked for their `PATH` by name, and so gets it as it is.
    is_path_named: bool,
    /// These are the names of the caller's variables that a check does not see.
    pub dropped: Vec<String>,
    /// The caller's variables name these folders for caches. A check in the sandbox has its own.
    pub cache_folders: Vec<PathBuf>,
}

impl Environment {
    pub fn new(
        callers: impl IntoIterator<Item = (OsString, OsString)>,
        policy: &EnvTable,
        also: &[VariableName],
    ) -> Self {
        let named =
            |names: &[VariableName], name: &str| names.iter().any(|other| other.as_str() == name);
        let fixed = FIXED.map(|(name, value)| (name.to_owned(), (VariableRole::Set, value.into())));
        let mut given = BTreeMap::from(fixed);
        let mut dropped = Vec::new();
        let mut undeclared = Vec::new();
        let mut is_path_named = false;
        for (name, value) in callers {
            let name = name.to_string_lossy().into_owned();
            // So short a value is a setting, such as `USE_TOKEN=1`.
            if is_forge_token(&name) || (is_named_like_secret(&name) && value.len() >= 8) {
                undeclared.push(value.as_bytes().to_vec());
            }
            let role = if named(&policy.secret, &name) {
                // A CI hands a fork's job its secrets as empty strings.
                if value.is_empty() {
                    continue;
                }
                VariableRole::Secret
            } else if is_proxy(&name) {
                VariableRole::Proxy
            } else if named(&policy.pass, &name) || named(also, &name) {
                is_path_named |= name == "PATH";
                // With the signs around it, a password such as `test` does not mask that word.
                if let Some(password) = value.to_str().and_then(redact::password_in) {
                    undeclared.push(format!(":{password}@").into_bytes());
                }
                VariableRole::Passed
            } else if is_allowed_by_default(&name) {
                VariableRole::Passed
            } else {
                dropped.push(name);
                continue;
            };
            given.insert(name, (role, value));
        }
        for (name, value) in &policy.set {
            given.insert(name.as_str().to_owned(), (VariableRole::Set, value.into()));
        }
        dropped.sort();
        let mut environment = Self {
            given,
            unset: Vec::new(),
            undeclared,
            is_path_named,
            dropped,
            cache_folders: Vec::new(),
        };
        environment.cache_folders = environment.paths_in(CACHES).collect();
        environment
    }

    /// Returns what a check gets in a sandbox, where the caches are in its own `home`.
    pub fn in_sandbox(mut self, home: &Path) -> Self {
        let is_callers =
            |role: VariableRole, name: &str| role == VariableRole::Passed && CACHES.contains(&name);
        let left_out = self.given.extract_if(.., |name, (role, _)| is_callers(*role, name));
        self.dropped.extend(left_out.map(|(name, _)| name));
        self.dropped.sort();
        if !matches!(self.given.get("HOME"), Some((VariableRole::Set, _))) {
            self.given.insert("HOME".into(), (VariableRole::Passed, home.into()));
        }
        self
    }

    /// Returns what an untrusted change gets. All that was masked still is.
    pub fn without_secrets(&self) -> Self {
        let mut reduced = self.clone();
        reduced.undeclared.extend(self.given_secrets().map(<[u8]>::to_vec));
        reduced.given.retain(|_, (role, value)| match role {
            VariableRole::Secret => false,
            VariableRole::Proxy => redact::login_in(value.as_bytes()).is_none(),
            VariableRole::Passed | VariableRole::Set => true,
        });
        reduced
    }

    /// Takes the `unwanted` folders off a `PATH` that was let through by default, and returns them.
    pub fn remove_from_path(&mut self, unwanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let Some((VariableRole::Passed, path)) = self.given.get_mut("PATH") else {
            return Vec::new();
        };
        if self.is_path_named {
            return Vec::new();
        }
        let (removed, kept): (Vec<_>, Vec<_>) =
            std::env::split_paths(path).partition(|it| unwanted(it));
        *path = std::env::join_paths(kept).expect("the parts of a PATH hold no separator");
        removed
    }

    /// Sets a variable that the check is not given already. `{tree}` stands for its checkout.
    pub fn set_unless_given(&mut self, name: &str, value: OsString) {
        self.given.entry(name.to_owned()).or_insert((VariableRole::Set, value));
    }

    pub fn installations(&self) -> impl Iterator<Item = PathBuf> {
        self.paths_in(TOOLCHAINS)
    }

    pub fn certificates(&self) -> impl Iterator<Item = PathBuf> {
        self.paths_in(CERTIFICATES)
    }

    fn paths_in(&self, variables: &[&str]) -> impl Iterator<Item = PathBuf> {
        let values = variables.iter().filter_map(|name| self.given.get(*name));
        values.flat_map(|(_, value)| std::env::split_paths(value)).filter(|it| it.is_absolute())
    }

    /// Digests all that can alter a verdict. Of a secret, that is only whether it is set.
    pub fn digest(&self) -> String {
        self.digest_of(|_, _| true)
    }

    /// Digests the variables that the policy or the command line chose. It leaves out those that
    /// only say where things are on this machine.
    pub fn digest_of_chosen(&self) -> String {
        self.digest_of(|name, role| role == VariableRole::Set || !is_allowed_by_default(name))
    }

    fn digest_of(&self, counts: impl Fn(&str, VariableRole) -> bool) -> String {
        let counted = self.given.iter().filter(|(name, (role, _))| counts(name, *role));
        let parts = counted.filter_map(|(name, (role, value))| match role {
            VariableRole::Proxy => None,
            VariableRole::Secret => Some([name.as_bytes(), b"secret", b""]),
            VariableRole::Passed => Some([name.as_bytes(), b"passed", value.as_bytes()]),
            VariableRole::Set => Some([name.as_bytes(), b"set", value.as_bytes()]),
        });
        key().with_all(parts.flatten()).finish()
    }

    /// Has a secret masked that landgate itself holds, and that is in no variable.
    pub fn mask_also(&mut self, secret: &[u8]) {
        self.undeclared.push(secret.to_vec());
    }

    /// Returns all that must not reach a log.
    pub fn secrets(&self) -> Secrets {
        Secrets::new(self.given_secrets().chain(self.undeclared.iter().map(Vec::as_slice)))
    }

    /// Tells whether a check is given a secret, which it might write to a file.
    pub fn gives_secrets(&self) -> bool {
        self.given_secrets().next().is_some()
    }

    /// A proxy's URL may hold a password too.
    fn given_secrets(&self) -> impl Iterator<Item = &[u8]> {
        self.given.values().filter_map(|(role, value)| match role {
            VariableRole::Secret => Some(value.as_bytes()),
            VariableRole::Proxy => redact::login_in(value.as_bytes()),
            VariableRole::Passed | VariableRole::Set => None,
        })
    }

    /// Lists the variables that could point a check at code: not secrets, nor the paths of caches.
    pub fn code_path_variables(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        let is_location = |name: &str| name != "PATH" && is_allowed_by_default(name);
        self.given.iter().filter_map(move |(name, (role, value))| {
            let counts =
                matches!(role, VariableRole::Passed | VariableRole::Set) && !is_location(name);
            counts.then_some((name.as_str(), value.as_os_str()))
        })
    }

    pub fn home(&self) -> Option<&Path> {
        self.given.get("HOME").map(|(_, home)| Path::new(home))
    }

    /// Lists the folders on `PATH` that are the same for every tree.
    pub fn path(&self) -> impl Iterator<Item = PathBuf> {
        self.paths_in(&["PATH"])
    }

    pub fn find(&self, program: &str) -> Option<PathBuf> {
        self.path().map(|folder| folder.join(program)).find(|file| file.is_file())
    }

    pub(crate) fn apply_to(&self, command: &mut Command, tree: &Path, tmp: &Path) {
        command.env_clear().env("TMPDIR", tmp);
        for (name, (role, value)) in &self.given {
            let expanded = || value.as_bytes().replace("{tree}", tree.as_os_str().as_bytes());
            match role {
                VariableRole::Set => command.env(name, OsStr::from_bytes(&expanded())),
                _ => command.env(name, value),
            };
        }
        for name in &self.unset {
            command.env_remove(name);
        }
    }

    /// Lists the differences by name, with the variables that the policy sets last.
    pub fn differences(
        &self,
        callers: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Vec<VariableDifference> {
        let named = |(name, value): (OsString, _)| Some((name.into_string().ok()?, value));
        let callers: BTreeMap<String, OsString> = callers.into_iter().filter_map(named).collect();
        let names: BTreeSet<&str> =
            callers.keys().chain(self.given.keys()).map(String::as_str).chain(["TMPDIR"]).collect();
        let differs = |name: &&str| {
            let given = self.given.get(*name).map(|(_, value)| value);
            // Each check gets a `TMPDIR` of its own, unless it is given another.
            given.is_none() || given != callers.get(*name)
        };
        let difference = |name: &str| VariableDifference {
            name: name.to_owned(),
            is_set_by_policy: matches!(self.given.get(name), Some((VariableRole::Set, _)))
                && !FIXED.iter().any(|(fixed, _)| *fixed == name),
            value: callers.get(name).cloned(),
        };
        let tried = names.into_iter().filter(differs).filter(|name| may_pass_to_check(name));
        let mut differences: Vec<VariableDifference> = tried.map(difference).collect();
        differences.sort_by_key(|difference| difference.is_set_by_policy);
        differences
    }

    /// Returns a copy in which these variables are as the shell has them.
    pub fn with<'d>(&self, differences: impl IntoIterator<Item = &'d VariableDifference>) -> Self {
        let mut altered = self.clone();
        for VariableDifference { name, value, .. } in differences {
            match value.clone() {
                Some(value) => {
                    _ = altered.given.insert(name.clone(), (VariableRole::Passed, value))
                }
                None => altered.unset.push(name.clone()),
            }
        }
        altered
    }
}

/// The policy may set the `PATH` of checks. This is the caller's own.
pub(super) fn callers_path() -> impl Iterator<Item = PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    Vec::from_iter(std::env::split_paths(&path)).into_iter().filter(|it| it.is_absolute())
}

/// Whether a check gets the caller's value of this variable, though the policy does not name it.
pub fn passes_by_default(name: &str) -> bool {
    is_proxy(name) || is_allowed_by_default(name)
}

fn is_proxy(name: &str) -> bool {
    PROXIES.contains(&name.to_lowercase().as_str())
}

fn is_allowed_by_default(name: &str) -> bool {
    [BASICS, TOOLCHAINS, CACHES, CERTIFICATES].iter().any(|names| names.contains(&name))
}

/// A variable that differs between the caller's shell and a check, with the shell's value. It is
/// not `Debug`, since it may be a secret.
pub struct VariableDifference {
    pub name: String,
    /// The policy sets it.
    pub is_set_by_policy: bool,
    value: Option<OsString>,
}

impl VariableDifference {
    /// Tells whether landgate sets the variable and the shell does not.
    pub fn is_unset(&self) -> bool {
        self.value.is_none()
    }
}
