//! Variables that no check may be given, whoever asks.

/// Whether `name` would point a check's git at the caller's repository.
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
        "GITLAB_TOKEN",
    ];
    TOKENS.contains(&name)
}
