//! Keeps a check from running code from the user's checkout instead of the landing tree, and detects the
//! setups in which it still could. Every command does so, which must take no process and few reads.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use url::Url;

use crate::check::Environment;
use crate::config::LocalCheck;
use crate::files;
use crate::git::UserRepo;
use crate::process::capture;

/// One way in which a check can reach the user's checkout, and how to close it.
pub(super) struct CheckoutLeak {
    pub cause: String,
    pub remedy: String,
}

/// The inputs of the search: the user's checkout, the checks and their environment.
pub(super) struct CheckoutLeakScan<'a> {
    pub user: &'a UserRepo,
    pub environment: &'a Environment,
    pub checks: &'a [&'a LocalCheck],
}

/// Takes the folders of the user's checkout, such as an active virtual environment, off the `PATH` of
/// checks, and returns them.
pub(super) fn keep_off_path(environment: &mut Environment, user: &UserRepo) -> Vec<PathBuf> {
    environment.remove_from_path(|folder| is_in_checkout(folder, user))
}

fn is_in_checkout(path: &Path, user: &UserRepo) -> bool {
    path.is_absolute() && files::real_path(path).is_ok_and(|real| user.contains(&real))
}

impl CheckoutLeakScan<'_> {
    /// If Python has an editable install of the checkout, returns a `PYTHONPATH` that puts the same
    /// folders of the landing tree before it.
    pub fn python_path(&self) -> Option<OsString> {
        if self.checks_use_own_venv() {
            return None;
        }
        let sites = guess_site_packages(self.environment, self.user.root());
        let mut folders = BTreeSet::new();
        for (_, source) in sites.iter().flat_map(|site| editable_sources(site)) {
            let real = files::real_path(&source).unwrap_or(source);
            if let Ok(inner) = real.strip_prefix(self.user.root()) {
                folders.insert(Path::new("{tree}").join(inner));
            }
        }
        if folders.is_empty() {
            return None;
        }
        // The most exact folder, such as `src`, goes before the project's root.
        std::env::join_paths(folders.iter().rev()).ok()
    }

    pub fn leaks(&self) -> Vec<CheckoutLeak> {
        self.routes_with(Vec::new())
    }

    /// Also asks Python where its packages are, which finds them behind any launcher.
    pub fn find_with_python(&self) -> Vec<CheckoutLeak> {
        self.routes_with(query_site_packages(self.environment, self.user.root()))
    }

    fn routes_with(&self, mut sites: Vec<PathBuf>) -> Vec<CheckoutLeak> {
        let mut leaks = self.variable_routes();
        if !self.checks_use_own_venv() {
            sites.extend(guess_site_packages(self.environment, self.user.root()));
            sites.sort();
            sites.dedup();
            leaks.extend(sites.iter().filter_map(|site| self.editable_install(site)));
        }
        leaks.extend(self.npm_links());
        leaks
    }

    /// A virtual environment inside the tree sees none of the user's packages.
    fn checks_use_own_venv(&self) -> bool {
        let activates = |word: &&OsStr| {
            let script = word.to_string_lossy();
            let first = script.split(" && ").find(|command| !command.starts_with("cd "));
            first.is_some_and(|command| command.starts_with(". .venv/bin/activate"))
        };
        !self.checks.is_empty()
            && self.checks.iter().all(|check| check.table.run.argv().iter().any(activates))
    }

    fn variable_routes(&self) -> Vec<CheckoutLeak> {
        let leak = |(name, value): (&str, &OsStr)| {
            let path = paths_in(value).into_iter().find(|path| is_in_checkout(path, self.user))?;
            let remedy = match name {
                "PATH" => "take it off PATH; for a virtual environment, run `deactivate`".into(),
                _ => format!(
                    "set {name} under [env] with {{tree}} for the checkout, or leave it out"
                ),
            };
            Some(CheckoutLeak { cause: format!("{name} holds {}", path.display()), remedy })
        };
        self.environment.code_path_variables().filter_map(leak).collect()
    }

    fn editable_install(&self, site: &Path) -> Option<CheckoutLeak> {
        let (record, _) =
            editable_sources(site).find(|(_, source)| is_in_checkout(source, self.user))?;
        let cause =
            format!("Python has an editable install of your checkout ({})", record.display());
        let remedy =
            "uninstall it, or have `setup` install the tree into .venv, as `landgate init` does";
        Some(CheckoutLeak { cause, remedy: remedy.into() })
    }

    fn npm_links(&self) -> Vec<CheckoutLeak> {
        let global =
            self.environment.path().filter_map(|bin| Some(bin.parent()?.join("lib/node_modules")));
        let in_home = |home: &Path| ["node_modules", ".node_modules"].map(|name| home.join(name));
        let folders = global.chain(self.environment.home().into_iter().flat_map(in_home));
        let folders: BTreeSet<PathBuf> = folders.filter_map(|it| it.canonicalize().ok()).collect();
        let is_scope = |path: &Path| name_starts_with(path, "@");
        (folders.iter().flat_map(|folder| files::children(folder)))
            .flat_map(|path| if is_scope(&path) { files::children(&path) } else { vec![path] })
            .filter(|package| package.is_symlink() && is_in_checkout(package, self.user))
            .map(|link| CheckoutLeak {
                cause: format!("{} is a link to your checkout", link.display()),
                remedy: "remove the link; `npm unlink -g NAME` undoes `npm link`".into(),
            })
            .collect()
    }
}

/// The value may be a list of folders, or flags such as `-I/src/include` and `--require /src/a.js`.
fn paths_in(value: &OsStr) -> Vec<PathBuf> {
    let text = value.to_string_lossy();
    let in_flags = text.split_whitespace().filter_map(|word| {
        if !word.starts_with('-') {
            return Some(word);
        }
        if word.contains("{tree}") {
            return None;
        }
        word.find('/').map(|start| &word[start..])
    });
    std::env::split_paths(value).chain(in_flags.flat_map(std::env::split_paths)).collect()
}

/// Guesses where Python keeps its packages, from the folders around each Python program on `PATH`.
fn guess_site_packages(environment: &Environment, checkout: &Path) -> Vec<PathBuf> {
    let mut prefixes = BTreeSet::new();
    for program in ["python3", "python", "pytest"].iter().filter_map(|name| environment.find(name))
    {
        let Some(prefix) = prefix_of(&program) else { continue };
        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).ok();
        if settings.is_none_or(|text| text.contains("include-system-site-packages = true")) {
            prefixes.extend(program.canonicalize().ok().as_deref().and_then(prefix_of));
            if let Some(home) = environment.home() {
                prefixes.insert(home.join(".local"));
            }
            prefixes.insert(prefix.join("local"));
        }
        if program.parent().is_some_and(|folder| folder.ends_with("shims")) {
            prefixes.extend(pyenv_prefix(&prefix, checkout));
        }
        prefixes.insert(prefix);
    }
    (prefixes.iter().flat_map(|prefix| files::children(&prefix.join("lib"))))
        .filter(|folder| name_starts_with(folder, "python"))
        .flat_map(|folder| ["site-packages", "dist-packages"].map(|name| folder.join(name)))
        .filter_map(|site| site.canonicalize().ok())
        .collect()
}

fn name_starts_with(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

fn prefix_of(program: &Path) -> Option<PathBuf> {
    Some(program.parent()?.parent()?.to_owned())
}

fn pyenv_prefix(root: &Path, checkout: &Path) -> Option<PathBuf> {
    let choices = [checkout.join(".python-version"), root.join("version")];
    let choice = choices.iter().find_map(|file| fs::read_to_string(file).ok())?;
    Some(root.join("versions").join(choice.split_whitespace().next()?))
}

/// Asks Python where it keeps its packages. It runs in the checkout, which may select a version.
fn query_site_packages(environment: &Environment, checkout: &Path) -> Vec<PathBuf> {
    let Some(python) = environment.find("python3") else { return Vec::new() };
    let mut command = Command::new(python);
    environment.apply_to(command.current_dir(checkout), checkout, &std::env::temp_dir());
    command.args(["-B", "-c", "import sys; print(*sys.path, sep='\\n')"]);
    let stdout = capture(&mut command, Vec::new()).map(|output| output.stdout).unwrap_or_default();
    let stdout = String::from_utf8_lossy(&stdout);
    let sites = stdout.lines().filter(|folder| folder.ends_with("-packages"));
    sites.filter_map(|site| fs::canonicalize(site).ok()).collect()
}

/// Lists the editable installs in `site`, each as the file that records it and its source folder.
fn editable_sources(site: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    files::children(site).into_iter().flat_map(move |entry| {
        let sources: Vec<PathBuf> = match entry.extension().and_then(OsStr::to_str) {
            Some("pth" | "egg-link") => (fs::read_to_string(&entry).unwrap_or_default().lines())
                .map(str::trim)
                .filter(|line| line.starts_with('/') || line.starts_with(".."))
                .map(|line| site.join(line))
                .collect(),
            Some("dist-info") => editable_origin(&entry).into_iter().collect(),
            _ => Vec::new(),
        };
        sources.into_iter().map(move |source| (entry.clone(), source))
    })
}

fn editable_origin(dist_info: &Path) -> Option<PathBuf> {
    let origin: Value =
        serde_json::from_slice(&fs::read(dist_info.join("direct_url.json")).ok()?).ok()?;
    if origin["dir_info"]["editable"] != true {
        return None;
    }
    let url = origin["url"].as_str()?;
    Url::parse(url).ok()?.to_file_path().ok()
}
