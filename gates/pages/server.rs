//! Serves HTTP from a thread of its own, within limits that no client can stretch.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::Duration;

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use landgate_common::{Error, Result};
use tokio::sync::Semaphore;
use tokio::{runtime, task, time};

pub(super) const HTML: &str = "text/html; charset=utf-8";

/// Any more are closed at once, which leaves the queue its file descriptors.
const MAX_CONNECTIONS: usize = 128;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const TIME_TO_READ: Duration = Duration::from_mins(2);
/// At most this many pages are built at once.
const WORKERS: usize = 2;

/// A page may load nothing, and must not tell another site its address, which holds its key.
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    ),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-robots-tag", "noindex"),
    ("cache-control", "no-store"),
];

/// The answer to one request.
pub(super) struct Page {
    pub status: StatusCode,
    pub kind: &'static str,
    pub content: Content,
}

/// The body of a page.
pub(super) enum Content {
    /// It is `None` once it has been sent.
    Whole(Option<Bytes>),
    /// Each piece is made when the client has room for it.
    Pieces(Box<dyn Iterator<Item = io::Result<String>> + Send>),
}

/// Makes the page for a path and a query.
type Site = dyn Fn(&str, &str) -> Page + Send + Sync;

/// Serves `site` at `address` for as long as this process lives. It returns the address that it got.
pub(super) fn serve(address: &str, site: Arc<Site>) -> Result<SocketAddr> {
    let start = || -> io::Result<SocketAddr> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(WORKERS)
            .build()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        thread::Builder::new().spawn(move || runtime.block_on(accept(listener, site)))?;
        Ok(bound)
    };
    start().map_err(|cause| {
        let remedy = "give --serve a free address with its port, such as 127.0.0.1:8080";
        Error::usage(format!("cannot serve at `{address}`: {cause}"), remedy)
    })
}

async fn accept(listener: tokio::net::TcpListener, site: Arc<Site>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process may be out of file descriptors for a while.
            time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(place) = room.clone().try_acquire_owned() else { continue };
        let site = site.clone();
        task::spawn(async move {
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(TIME_TO_ASK)
                .max_buf_size(MAX_REQUEST_BYTES)
                .keep_alive(false)
                .serve_connection(
                    TokioIo::new(stream),
                    service_fn(move |it| answer(it, site.clone())),
                );
            // What goes wrong with one client is of no concern to anybody else.
            _ = time::timeout(TIME_TO_READ, connection).await;
            drop(place);
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    site: Arc<Site>,
) -> Result<Response<Content>, Infallible> {
    let page = if ![Method::GET, Method::HEAD].contains(request.method()) {
        Page::plain(StatusCode::METHOD_NOT_ALLOWED, "These pages can only be read.")
    } else if !request.body().is_end_stream() {
        Page::plain(StatusCode::PAYLOAD_TOO_LARGE, "A request takes no body.")
    } else {
        let uri = request.uri().clone();
        let built = task::spawn_blocking(move || site(uri.path(), uri.query().unwrap_or_default()));
        built.await.unwrap_or_else(|_| {
            Page::plain(StatusCode::INTERNAL_SERVER_ERROR, "This page has a bug.")
        })
    };
    let mut response = Response::new(page.content);
    *response.status_mut() = page.status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(page.kind));
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

impl Page {
    pub fn plain(status: StatusCode, line: &str) -> Self {
        let content = Content::Whole(Some(format!("{line}\n").into()));
        Self { status, kind: "text/plain; charset=utf-8", content }
    }
}

impl Body for Content {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = match self.get_mut() {
            Self::Whole(whole) => whole.take().map(Ok),
            Self::Pieces(pieces) => pieces.next().map(|piece| piece.map(Bytes::from)),
        };
        Poll::Ready(piece.map(|piece| piece.map(Frame::data)))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(whole) => SizeHint::with_exact(whole.as_ref().map_or(0, Bytes::len) as u64),
            Self::Pieces(_) => SizeHint::default(),
        }
    }
}
