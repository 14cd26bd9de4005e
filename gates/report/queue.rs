//! What `queue` adds to the report.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In the order in which text lists them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum QueueState {
    /// It is in the plan.
    Lands,
    /// This run landed it.
    Landed,
    /// It fails, conflicts or cannot be measured: see `verdict` and `with`.
    Held,
    /// Nothing is known against it: see `reason`.
    Waits,
    /// A squash or a rebase of it changes nothing.
    Empty,
    LandedEarlier,
}
