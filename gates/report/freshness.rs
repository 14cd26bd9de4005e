//! What `verify` found.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::saved::Arrival;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Freshness {
    pub verdict: Currency,
    pub reasons: Vec<String>,
    pub recommended_action: String,
    /// With `--landed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrivals: Option<Vec<Arrival>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Currency {
    Current,
    Stale,
    Unknown,
}

impl Freshness {
    pub fn new(verdict: Currency, reasons: Vec<String>, action: &str) -> Self {
        Self { verdict, reasons, recommended_action: action.to_owned(), arrivals: None }
    }
}
