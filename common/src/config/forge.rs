//! `[forge]`, `[votes]` and `[queue]`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::pull::ForgeKind;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeTable {
    pub kind: Option<ForgeKind>,
    pub pr_ref: Option<PullRef>,
}

/// The name of a pull request's ref, with `{n}` for its number.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct PullRef(String);

impl PullRef {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for PullRef {
    type Error = &'static str;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        if pattern.starts_with("refs/") && pattern.contains("{n}") {
            return Ok(Self(pattern));
        }
        Err("expected a full ref with {n} for the number, such as refs/pull/{n}/head")
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VotesTable {
    /// The approvals that a pull request needs.
    pub min: Option<usize>,
    /// The forge's checks that must be present and green on the head.
    pub required_checks: Vec<String>,
    /// Accounts whose votes are told apart by `--as`.
    pub shared_accounts: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueTable {
    /// With no change named, only pull requests with this label are admitted.
    pub label: Option<String>,
}
