//! What a command hands back to be printed.

use landgate_common::model::Conclusion;

use crate::report::Report;
use crate::view::View;

/// A command's answer in both of its forms. Each is made from the engine's result, and not from the
/// other.
pub struct CommandReply {
    pub conclusion: Conclusion,
    /// What `--json` prints.
    pub report: Report,
    /// What the text and Markdown show. There is none if an error cut the run short.
    pub view: Option<View>,
    /// The answer is whole although a signal has come, and decides the exit code.
    pub outlasts_signal: bool,
}

impl CommandReply {
    pub fn new(conclusion: Conclusion, report: Report, view: impl Into<Option<View>>) -> Self {
        Self { conclusion, report, view: view.into(), outlasts_signal: false }
    }
}
