//! What the doctor found.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Git,
    Repository,
    State,
    Remote,
    Config,
    Forge,
    Token,
    Isolation,
}

impl Part {
    const ALL: [Self; 8] = [
        Self::Git,
        Self::Repository,
        Self::State,
        Self::Remote,
        Self::Config,
        Self::Forge,
        Self::Token,
        Self::Isolation,
    ];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub part: Part,
    pub health: Health,
    pub message: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    Ok,
    /// Nothing is broken, but some commands need more.
    Limited,
    Problem,
    Untested,
}

#[derive(Default)]
pub(super) struct Chart {
    diagnoses: Vec<Diagnosis>,
    /// Trouble that rebuilding the scratch repository may mend.
    pub damage: Option<Error>,
    pub has_suite: bool,
}

impl Chart {
    pub fn enter(&mut self, part: Part, health: Health, message: String, remedy: Option<String>) {
        self.diagnoses.push(Diagnosis { part, health, message, remedy });
    }

    pub fn ok(&mut self, part: Part, message: String) {
        self.enter(part, Health::Ok, message, None);
    }

    pub fn limited(&mut self, part: Part, message: impl Into<String>, remedy: &str) {
        self.enter(part, Health::Limited, message.into(), Some(remedy.to_owned()));
    }

    /// An error is entered as a problem with `part`.
    pub fn test<T>(&mut self, part: Part, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        if error.kind == ErrorKind::Scratch {
            self.damage = Some(error.clone());
        }
        self.enter(part, Health::Problem, error.message, Some(error.remedy));
        None
    }

    /// In the order of the parts, each of which gets at least one.
    pub fn finish(mut self) -> Vec<Diagnosis> {
        for part in Part::ALL {
            if self.diagnoses.iter().all(|diagnosis| diagnosis.part != part) {
                self.enter(part, Health::Untested, "it needs a part above".into(), None);
            }
        }
        self.diagnoses.sort_by_key(|diagnosis| diagnosis.part);
        self.diagnoses
    }
}
