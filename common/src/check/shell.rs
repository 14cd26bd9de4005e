//! Gives the command line that starts a check's command. A script of the policy runs in bash, since
//! `sh` has no `pipefail` on some systems.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::env::callers_path;
use super::script;
use crate::config::Program;

const BASH: &str = "bash";

/// Returns the program and its arguments, or `None` if there is no bash to run a script.
pub(super) fn command_line(program: &Program) -> Option<Vec<OsString>> {
    match program {
        Program::Direct { .. } => Some(program.argv().into_iter().map(Into::into).collect()),
        Program::Shell(text) => {
            let mut line = vec![find_bash()?.into_os_string()];
            line.extend(["-eo", "pipefail", "-c", &script::strict(text), BASH].map(OsString::from));
            Some(line)
        }
    }
}

/// A check's own `PATH` is not searched, since it may lead into the tree that is being judged.
fn find_bash() -> Option<PathBuf> {
    let folders = [Path::new("/bin").to_owned()].into_iter().chain(callers_path());
    folders.map(|folder| folder.join(BASH)).find(|file| file.is_file())
}
