//! What `refs --prune` removed.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PrunedReport {
    pub prefix: String,
    pub refs: usize,
    /// Where they were saved first.
    pub bundle: String,
    /// The shell command that brings them back.
    pub restore: String,
}
