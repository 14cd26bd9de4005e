//! Just enough of an HTTP server. It is written out because a fault has to cut the connection.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};
use url::Url;

/// A response with this status is never sent, and its connection is left open.
pub const SILENCE: u16 = 0;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub url: Url,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
}

impl Request {
    pub fn token(&self) -> Option<&str> {
        self.headers.get("authorization")?.strip_prefix("Bearer ")
    }

    pub(super) fn query(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    pub(super) fn text(&self, field: &str) -> &str {
        self.body[field].as_str().unwrap_or_default()
    }
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({ "message": message }))
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    /// The page of `items` that `request` asks for, with links to its neighbours.
    pub fn page(
        request: &Request,
        default_size: usize,
        items: &[Value],
        wrap: impl Fn(&[Value]) -> Value,
    ) -> Self {
        let number = |name| request.query(name).and_then(|text| text.parse::<usize>().ok());
        let size = number("per_page").unwrap_or(default_size).clamp(1, 100);
        let (page, last) = (number("page").unwrap_or(1).max(1), items.len().div_ceil(size));
        let links = [("prev", page - 1), ("next", page + 1), ("last", last)];
        let links = links.iter().filter(|(_, to)| (1..=last).contains(to)).map(|(relation, to)| {
            let mut url = request.url.clone();
            let kept = request.url.query_pairs().filter(|(key, _)| key != "page");
            url.query_pairs_mut().clear().extend_pairs(kept).append_pair("page", &to.to_string());
            format!("<{url}>; rel=\"{relation}\"")
        });
        let body = wrap(items.chunks(size).nth(page - 1).unwrap_or_default());
        Self::json(200, body).with("link", links.collect::<Vec<_>>().join(", "))
    }
}

/// The hundred `nodes` that a GraphQL request's `$after` asks for.
pub fn connection(request: &Request, nodes: &[Value]) -> Value {
    let start = request.body["variables"]["after"].as_str().map_or(0, |it| it.parse().unwrap());
    let end = nodes.len().min(start + 100);
    let page_info = json!({ "hasNextPage": end < nodes.len(), "endCursor": end.to_string() });
    json!({ "nodes": nodes[start..end], "pageInfo": page_info })
}

pub struct Server {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Server {
    /// Where `answer` gives `None`, the connection is closed without a word.
    pub fn start(answer: impl Fn(Request) -> Option<Response> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), stopped: Arc::default() };
        let stopped = Arc::clone(&server.stopped);
        thread::spawn(move || {
            let mut left_open = Vec::new();
            let streams = listener.incoming().flatten();
            for stream in streams.take_while(|_| !stopped.load(Ordering::SeqCst)) {
                match read(&stream).ok().and_then(&answer) {
                    Some(Response { status: SILENCE, .. }) => left_open.push(stream),
                    // A client may hang up on a reply that it does not want.
                    Some(response) => _ = write(&stream, &response),
                    None => {}
                }
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn read(stream: &TcpStream) -> io::Result<Request> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(head.as_bytes()).map_err(io::Error::other)?;
    let (method, path) = parsed.method.zip(parsed.path).ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers: HashMap<String, String> = (parsed.headers.iter())
        .map(|it| (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into()))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok(Request {
        method: method.into(),
        url: format!("http://{}{path}", stream.local_addr()?).parse().unwrap(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

fn write(mut stream: &TcpStream, response: &Response) -> io::Result<()> {
    let Response { status, headers, body } = response;
    let mut text = format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n", body.len());
    text.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    text += "content-type: application/json\r\nconnection: close\r\n\r\n";
    stream.write_all((text + body).as_bytes())
}
