//! On GitHub Actions the report also goes into the job's summary, whatever the format asked for.

use std::fs::File;
use std::io::{self, Write};

use super::markdown;
use super::view::View;
use crate::report::Report;

pub fn append(report: &Report, view: Option<&View>) -> io::Result<()> {
    let summary = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|file| !file.is_empty());
    // Commands such as `status` say nothing of the job's changes.
    let Some(file) = summary.filter(|_| report.base.is_some() || report.error.is_some()) else {
        return Ok(());
    };
    writeln!(
        File::options().append(true).create(true).open(file)?,
        "{}",
        markdown::document(report, view)
    )
}
