//! A web server on loopback that has nothing, and remembers what it was asked.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

pub struct Eavesdropper {
    pub url: String,
    requests: Receiver<String>,
}

impl Eavesdropper {
    pub fn start() -> Self {
        Self::answering(404)
    }

    pub fn answering(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (heard, requests) = channel();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                _ = heard.send(head.join("\n"));
                _ = write!(
                    stream,
                    "HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                );
            }
        });
        Self { url, requests }
    }

    /// The heads of the requests since the last call.
    pub fn heard(&self) -> String {
        self.requests.try_iter().collect()
    }
}
