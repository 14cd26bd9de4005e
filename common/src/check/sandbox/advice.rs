//! Says what to change where no sandbox can be made, and where one keeps from a check what it needs.

use std::fs;
use std::path::Path;

pub const INSTALL_BUBBLEWRAP: &str =
    "install bubblewrap 0.8 or newer, as with `apt-get install bubblewrap`";

pub const UNLANDED_SETUP: &str = "read the log; a `setup` that a change adds or edits has no network until it lands, so if it needs the network, review the edit and land it by hand";

/// Looks for what keeps bubblewrap from making namespaces on this machine.
pub fn how_to_allow() -> &'static str {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(setting)).is_ok_and(|it| it.trim() == value)
    };
    if ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists()) {
        "this is a container: start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, or run landgate outside it"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor forbids user namespaces: give bwrap a profile with `userns`, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are off: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if is("user/max_user_namespaces", "0") {
        "user namespaces are off: run `sudo sysctl user.max_user_namespaces=10000`"
    } else {
        "read what bwrap said; it must be version 0.8 or newer, and be allowed to make user namespaces, which most containers forbid"
    }
}

/// Says what the sandbox keeps from a check. A log is the change's to write, so no guess is made from it
/// of what was missed.
pub fn what_is_withheld(has_network: bool) -> &'static str {
    if has_network {
        "the sandbox hides the machine's files; if the check needs some, name them in `[sandbox] read` or `write`"
    } else {
        "the sandbox hides the machine's files and the network; if the check needs them, download in `setup`, or set `[sandbox] read`, `write` or `network`"
    }
}
