//! Lists the environment variables that no check may be given, whoever asks.

/// Tells whether `name` would point a check's git at the user's repository.
pub fn is_repository_variable(name: &str) -> bool {
    const NAMES: &[&str] = &[
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_CONFIG",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
    ];
    NAMES.contains(&name)
}

pub fn is_forge_token(name: &str) -> bool {
    const TOKENS: &[&str] = &[
        "CI_JOB_TOKEN",
        "FORGEJO_TOKEN",
        "GH_ENTERPRISE_TOKEN",
        "GH_TOKEN",
        "GITEA_TOKEN",
        "GITHUB_ENTERPRISE_TOKEN",
        "GITHUB_TOKEN",
        "GITLAB_ACCESS_TOKEN",
        "GITLAB_PRIVATE_TOKEN",
        "GITLAB_TOKEN",
    ];
    TOKENS.contains(&name)
}

/// Tells whether the value of `name` is masked, although the policy does not call it a secret.
pub fn is_named_like_secret(name: &str) -> bool {
    ["_ACCESS_KEY", "_API_KEY", "_PASSWORD", "_SECRET", "_TOKEN"]
        .iter()
        .any(|it| name.ends_with(it))
}

/// Tells whether `name` is a variable that only landgate may set for a check.
pub fn is_set_by_landgate(name: &str) -> bool {
    matches!(name, "LANDGATE_BASE" | "LANDGATE_CHANGED" | "LANDGATE_SLOT")
}

/// Tells whether `why-env` may pass the user's variable `name` to a check.
pub fn may_pass_to_check(name: &str) -> bool {
    let leads_to_checkout = matches!(name, "OLDPWD" | "PWD") || is_repository_variable(name);
    // git's config can name a work tree, and can carry a forge's token in a header.
    let is_git_config = ["COUNT", "KEY_", "PARAMETERS", "VALUE_"]
        .iter()
        .any(|part| name.strip_prefix("GIT_CONFIG_").is_some_and(|rest| rest.starts_with(part)));
    !(leads_to_checkout || is_git_config || is_set_by_landgate(name) || is_forge_token(name))
}
