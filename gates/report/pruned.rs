//! What `refs --prune` removed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PrunedReport {
    pub prefix: String,
    pub refs: usize,
    /// Where they were saved first.
    pub bundle: String,
    /// The shell command that brings them back.
    pub restore: String,
}
