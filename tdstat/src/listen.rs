//! `--listen`: serves the latest interval to Prometheus.
//!
//! The server has a thread of its own, which the counting never waits for.

use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode, body::Bytes, header::CONTENT_TYPE, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use shared::{Error, Result, record::Record, render::Exposition};
use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, SocketAddr},
    thread,
    time::Duration,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
    time,
};

/// The most open connections. One more drops the oldest, so that stuck scrapers neither lock
/// others out nor pile up.
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST_BYTES: usize = 32 << 10;

/// Collects the records of an interval, and hands them to the server as one page.
pub struct Listener {
    address: SocketAddr,
    exposition: Exposition,
    page: watch::Sender<Bytes>,
}

impl Listener {
    /// Starts the server. `addr` is `HOST:PORT`, or a bare port on loopback.
    pub fn bind(addr: &str) -> Result<Self> {
        Self::start(addr).map_err(|error| {
            Error::io(format_args!("cannot listen on {addr}"), error).with_fix(
                "give a free port, such as 9464, or an address and a port, such as 0.0.0.0:9464",
            )
        })
    }

    fn start(addr: &str) -> io::Result<Self> {
        let socket = match addr.strip_prefix(':').unwrap_or(addr).parse() {
            Ok(port) => std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            Err(_) => std::net::TcpListener::bind(addr),
        }?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let socket = runtime.block_on(async { TcpListener::from_std(socket) })?;

        let (page, reader) = watch::channel(Bytes::new());
        thread::Builder::new()
            .name("listen".into())
            .spawn(move || runtime.block_on(accept(socket, reader)))?;

        Ok(Self {
            address,
            exposition: Exposition::new(),
            page,
        })
    }

    /// The server's address, with the port that the kernel chose, if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Adds a record to the next page.
    pub fn observe(&mut self, record: &Record) {
        // It is rounded as the output is, so that a query gives the numbers that were printed.
        let mut record = record.clone();
        record.round();
        self.exposition.observe(&record);
    }

    /// Serves the interval that has just ended, in place of the one before.
    pub fn publish(&mut self) {
        let mut page = Vec::new();
        if self.exposition.write(&mut page).is_ok() {
            self.page.send_replace(page.into());
        }
    }
}

async fn accept(socket: TcpListener, page: watch::Receiver<Bytes>) {
    let mut connections: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // We are most likely out of descriptors, so retrying at once would spin.
            time::sleep(Duration::from_millis(100)).await;
            continue;
        };

        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }

        connections.push_back(tokio::spawn(time::timeout(
            CONNECTION_TIMEOUT,
            serve(stream, page.clone()),
        )));
        // This lets the connection be answered before a burst of others can push it out.
        tokio::task::yield_now().await;
    }
}

async fn serve(stream: TcpStream, page: watch::Receiver<Bytes>) -> hyper::Result<()> {
    let service =
        service_fn(|request| std::future::ready(respond(&request, page.borrow().clone())));
    let mut http = http1::Builder::new();
    http.keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES);
    http.serve_connection(TokioIo::new(stream), service).await
}

fn respond<B>(request: &Request<B>, page: Bytes) -> hyper::http::Result<Response<Full<Bytes>>> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics" | "/") => (StatusCode::OK, page),
        (&Method::GET | &Method::HEAD, _) => (
            StatusCode::NOT_FOUND,
            "The metrics are at /metrics.\n".into(),
        ),
        _ => (StatusCode::METHOD_NOT_ALLOWED, Bytes::new()),
    };

    Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")
        .body(body.into())
}
