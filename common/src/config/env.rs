//! `[env]`.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::variables::{is_forge_token, is_repository_variable, is_set_by_landgate};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EnvTable {
    /// Let through, and part of the verdict's key.
    pub pass: Vec<VariableName>,
    /// Let through, but never keyed, stored or printed.
    pub secret: Vec<VariableName>,
    /// `{tree}` in a value stands for the checkout's folder.
    pub set: BTreeMap<VariableName, String>,
}

/// The name of a variable that a check may be given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct VariableName(String);

impl VariableName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for VariableName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name.is_empty() || name.contains(['=', '\0', '*', ' ', ',']) {
            // What follows a `=` may be a secret.
            let start = name.split('=').next().unwrap_or_default();
            Err(format!("`{start}`: give one variable's name, with no value or wildcard"))
        } else if is_forge_token(name) {
            Err(format!("{name} is a forge token, which a change's code must never see"))
        } else if is_repository_variable(name) {
            Err(format!("{name} would point the check's git at your own repository"))
        } else if is_set_by_landgate(name) {
            Err(format!("{name} tells a check what it judges, so only landgate sets it"))
        } else {
            Ok(Self(name.to_owned()))
        }
    }
}

impl TryFrom<String> for VariableName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}
