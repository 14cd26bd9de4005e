//! Shows a whole log as a page, a piece at a time. Its secrets were masked when it was written.

use std::io;
use std::path::Path;

use askama::Template;
use hyper::StatusCode;
use landgate_common::check::excerpt::{self, LogLines};
use landgate_common::model::{Change, CheckResult, Verdict, redact};
use landgate_common::text::escape_controls;

use super::server::{Content, HTML, Page};

const PIECE_BYTES: usize = 16 << 10;

/// The page up to the log's first line.
#[derive(Template)]
#[template(path = "log_start.html")]
struct LogStart<'a> {
    title: String,
    back: &'a str,
    ending: String,
    has_failed: bool,
}

/// Some lines of the log.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for (line, is_failure) in lines %}{% if is_failure %}<mark id=\"failure\">{{ line }}</mark>{% else %}{{ line }}{% endif %}{% endfor %}"
)]
struct LogPiece {
    /// Each line, and whether it is the one that tells of the failure.
    lines: Vec<(String, bool)>,
}

/// `back` leads to the change's page.
pub(super) fn page(change: &Change, check: &CheckResult, back: &str) -> Page {
    pieces(change, check, back).map_or_else(
        |_| Page::plain(StatusCode::GONE, "This log has been removed, to save space."),
        |content| Page { status: StatusCode::OK, kind: HTML, content },
    )
}

fn pieces(change: &Change, check: &CheckResult, back: &str) -> io::Result<Content> {
    let log = Path::new(check.log.as_deref().unwrap_or_default());
    let has_failed = check.verdict != Verdict::Pass;
    let failure = if has_failed { Some(excerpt::line_of_failure(log)?) } else { None };
    let start = LogStart {
        title: format!("{}: the log of {}", change.label(), check.name),
        back,
        ending: if has_failed { check.ending() } else { format!("{} passed", check.name) },
        has_failed,
    };

    let mut lines = LogLines::open(log)?.enumerate();
    let next_piece = move || -> Option<io::Result<String>> {
        let mut piece = LogPiece { lines: Vec::new() };
        let mut bytes = 0;
        while bytes < PIECE_BYTES
            && let Some((number, line)) = lines.next()
        {
            let line = match line {
                Ok(line) => shown(&line),
                Err(error) => return Some(Err(error)),
            };
            bytes += line.len() + 1;
            piece.lines.push((line, failure == Some(number)));
        }
        (bytes > 0).then(|| piece.render().map_err(io::Error::other))
    };
    let start = start.render().map_err(io::Error::other);
    let end = Ok("</pre></main></body></html>\n".to_owned());
    let all = [start].into_iter().chain(std::iter::from_fn(next_piece)).chain([end]);
    Ok(Content::Pieces(Box::new(all)))
}

/// The line as a terminal would have left it, with no password in a URL, and nothing that reorders the text.
fn shown(line: &str) -> String {
    let end = if line.ends_with('\n') { "\n" } else { "" };
    let line = line.trim_end_matches(['\n', '\r']).rsplit('\r').next().unwrap_or_default();
    escape_controls(&redact::urls(&line.replace('\t', "    "))) + end
}
