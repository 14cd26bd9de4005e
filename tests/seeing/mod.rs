//! What people see of a queue: `status`, `stats`, `--on-event`, the pages, and the words on a pull request.

mod authors;
mod browser;
mod health;
mod hook;
mod pages;
mod stories;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::queue::watch::{WATCH, Watcher};
use crate::submit::block_suite;
use crate::support::{Team, World, wait_until};

const SERVE: &str = "--serve 127.0.0.1:0";

/// The report of `status` on the one queue there is.
fn queue_of(world: &World) -> Value {
    world.json("status").exits(0).report()["queues"][0].clone()
}

/// Waits until `status` gives the address of the queue's page.
fn page_of(world: &World) -> String {
    wait_until("the pages are served", || queue_of(world)["url"].is_string());
    queue_of(world)["url"].as_str().unwrap().to_owned()
}

/// `path` on the server that has `page`.
fn beside(page: &str, path: &str) -> String {
    format!("http://{}/{path}", page.split('/').nth(2).unwrap())
}

/// Returns the status and the body. The request is in HTTP/1.0, so the body comes in one piece.
fn get(url: &str) -> (u16, String) {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let path = path.split('#').next().unwrap();
    let answer = ask(host, &format!("GET /{path} HTTP/1.0\r\n\r\n"));
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

/// Sends `request` as it is, and returns all that comes back.
fn ask(host: &str, request: &str) -> String {
    let mut stream = TcpStream::connect(host).unwrap();
    // A server that refuses a request need not read it to the end.
    _ = stream.write_all(request.as_bytes());
    let mut answer = Vec::new();
    _ = stream.read_to_end(&mut answer);
    String::from_utf8(answer).unwrap()
}

/// The address that the link with this `text` leads to, in the `html` of `page`.
#[track_caller]
fn link(page: &str, html: &str, text: &str) -> String {
    let pattern = format!(r#"href="([^"]*)"[^>]*>\s*{}\s*<"#, regex::escape(text));
    let found = regex::Regex::new(&pattern).unwrap().captures(html);
    let href = found.unwrap_or_else(|| panic!("no link `{text}` in {html}"))[1].to_owned();
    let href = href.replace("&amp;", "&").replace("&#38;", "&");
    href.strip_prefix("../").map_or(href.clone(), |path| beside(page, path))
}

fn watch<'t>(team: &'t Team, flags: &str) -> Watcher<'t> {
    Watcher::of(team, "watcher", team.run(&format!("{WATCH} {flags}")))
}

/// The flags for pages that the forge links to.
fn serve_in_public() -> String {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    format!("--serve {address} --public-url http://{address}")
}
