//! Which policy a report was made under.

use landgate_common::engine::{Policy, PolicyOrigin};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PolicyReport {
    pub origin: PolicySource,
    pub digest: Option<String>,
    /// A `-- COMMAND` took the place of its checks.
    pub command: bool,
    /// The names given to `--pass-env`.
    pub pass_env: Vec<String>,
}

/// It holds no path, so that no reader of a report is led to open one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PolicySource {
    Base,
    File,
    None,
}

impl PolicyReport {
    pub fn of(policy: &Policy) -> Self {
        let origin = match policy.origin {
            PolicyOrigin::Base => PolicySource::Base,
            PolicyOrigin::File(_) => PolicySource::File,
            PolicyOrigin::None => PolicySource::None,
        };
        Self { origin, digest: policy.digest.clone(), command: false, pass_env: Vec::new() }
    }
}
