//! The pages of `queue --watch --serve`. This module finds the page for an address, if its key fits.
//!
//! Every request reads the journal anew, as `status` does. So nothing here can alter or delay the queue.

mod change;
mod log;
mod metrics;
mod queues;
mod server;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::StatusCode;
use landgate_common::engine::QueueReader;
use landgate_common::model::{ChangeName, Problem, QueueView, Server, key};
use landgate_common::{Error, Result};

use self::server::{Content, Page};

/// Serves the pages at `address` for as long as this process lives. It returns the address that it got.
pub fn serve(address: &str, reader: QueueReader) -> Result<SocketAddr> {
    server::serve(address, Arc::new(move |path, query| page_at(&reader, path, query)))
}

/// Answers a request for `path` with this `query`.
fn page_at(reader: &QueueReader, path: &str, query: &str) -> Page {
    let found = match path {
        "/health" => reader.queues(None).map(|queues| Some(health(&queues))),
        "/metrics" => {
            reader.queues(None).map(|queues| Some(metrics::page(&queues, &problems(&queues))))
        }
        _ => page_under_key(reader, path, query),
    };
    match found {
        Ok(Some(page)) => page,
        Ok(None) => Page::plain(
            StatusCode::NOT_FOUND,
            "There is no such page. `landgate status` gives the address.",
        ),
        // The cause may name a path, and anybody can ask for this page.
        Err(_) => Page::plain(
            StatusCode::SERVICE_UNAVAILABLE,
            "The journal cannot be read. `landgate status` says why.",
        ),
    }
}

fn page_under_key(reader: &QueueReader, path: &str, query: &str) -> Result<Option<Page>> {
    let Some(keys) = &reader.keys() else { return Ok(None) };
    if let Some(given) = path.strip_prefix("/queue/") {
        if !is_same_key(given, &keys.of_queues()) {
            return Ok(None);
        }
        return html(queues::QueuesPage::new(&reader.queues(None)?, &reader.flaky(), keys))
            .map(Some);
    }

    let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    let (Some(given), Some(base), Some(id)) =
        (path.strip_prefix("/change/"), query.get("base"), query.get("id"))
    else {
        return Ok(None);
    };
    if !is_same_key(given, &keys.of_change(base, id)) {
        return Ok(None);
    }
    let id = ChangeName::Revision(id.to_string()).id();
    let Some(story) = &reader.story(base, &id)? else { return Ok(None) };
    let queue = reader.queues(Some(base))?.pop();
    let own_path = format!("../{}", keys.change_path(base, &id));
    match query.get("log") {
        None => html(change::ChangePage::new(story, queue.as_ref(), &own_path)).map(Some),
        Some(name) => Ok(change::check_with_log(story, queue.as_ref(), name)
            .map(|check| log::page(&story.entry.change, &check, &own_path))),
    }
}

/// The time that this takes tells nothing of how much of a guess is right.
fn is_same_key(given: &str, right: &str) -> bool {
    key().with(given).finish() == key().with(right).finish()
}

fn html(template: impl askama::Template) -> Result<Page> {
    let text = template
        .render()
        .map_err(|cause| Error::usage(cause.to_string(), "report this as a bug"))?;
    Ok(Page {
        status: StatusCode::OK,
        kind: server::HTML,
        content: Content::Whole(Some(text.into())),
    })
}

/// Names each reason for which a person is needed.
fn problems(queues: &[QueueView]) -> Vec<&'static str> {
    let mut kinds: Vec<_> =
        queues.iter().flat_map(QueueView::problems).map(|it| Problem::kind(&it)).collect();
    // The watcher that serves this page has not got as far as its base.
    if !queues.iter().any(|queue| matches!(queue.server, Server::Watcher { .. })) {
        kinds.push("not-watching");
    }
    kinds
}

fn health(queues: &[QueueView]) -> Page {
    match &problems(queues)[..] {
        [] => Page::plain(StatusCode::OK, "ok"),
        kinds => Page::plain(StatusCode::SERVICE_UNAVAILABLE, &kinds.join("\n")),
    }
}
