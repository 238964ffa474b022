//! One place that files come from, and one attempt to get a file from it.

use super::pins::Pin;
use shared::{Error, Result, catalog::vendor::INTEL, error::Kind};
use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};
use ureq::{
    Agent,
    http::{Response, StatusCode, header},
    tls::{RootCerts, TlsConfig},
};

pub const INTEL_COMMIT: &str = "6dadedf3aa483393943e044ba5ec88a4507cd040";
pub const LINUX_TAG: &str = "v7.3.8";

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const FILE_TIMEOUT: Duration = Duration::from_secs(600);

/// A place that has the files.
pub enum Source {
    /// Intel's repository and the mirror of Linux's stable tree, both on GitHub.
    GitHub,
    /// A cache of Intel's repository, and Linux's own server, which bans heavy users.
    Fallback,
    /// A mirror at this URL.
    Server(String),
    /// A mirror on this machine.
    Folder(PathBuf),
}

/// An attempt that did not give the file.
pub struct Failure {
    /// What went wrong, for the user.
    pub cause: String,
    /// The kind of error that this is if no other attempt succeeds.
    pub kind: Kind,
    /// The least time to wait before the next attempt, if another might succeed.
    pub retry_after: Option<Duration>,
}

impl Failure {
    fn lasting(cause: String, kind: Kind) -> Self {
        Self {
            cause,
            kind,
            retry_after: None,
        }
    }

    fn passing(cause: String) -> Self {
        Self {
            cause,
            kind: Kind::Io,
            retry_after: Some(Duration::ZERO),
        }
    }

    fn of_status<B>(response: &Response<B>) -> Self {
        let status = response.status();
        let mut failure = Self::lasting(format!("the server answered {status}"), Kind::Io);

        let busy = [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT];
        if busy.contains(&status) || status.is_server_error() {
            let wish = response.headers().get(header::RETRY_AFTER);
            let seconds = wish.and_then(|value| value.to_str().ok()?.parse().ok());
            failure.retry_after = Some(Duration::from_secs(seconds.unwrap_or(0)));
        }
        failure
    }
}

impl Source {
    /// Reads a value of `--from`.
    pub fn parse(from: &str) -> Result<Self> {
        match from.split_once("://") {
            None => Ok(Self::Folder(from.into())),
            Some(("file", folder)) => Ok(Self::Folder(folder.into())),
            Some(("http" | "https", _)) => Ok(Self::Server(from.trim_end_matches('/').into())),
            Some((scheme, _)) => Err(Error::usage(format!(
                "--from takes a folder or an http or https URL, not {scheme}"
            ))),
        }
    }

    /// The URL or path of the file that has this path in a catalog.
    pub fn address(&self, path: &str) -> String {
        const GITHUB: &str = "https://raw.githubusercontent.com";
        const ARCH: &str = "tools/perf/pmu-events/arch";

        match (self, path.split_once('/').unwrap_or_default()) {
            (Self::Folder(folder), _) => folder.join(path).display().to_string(),
            (Self::Server(base), _) => format!("{base}/{path}"),
            (Self::GitHub, (INTEL, path)) => {
                format!("{GITHUB}/intel/perfmon/{INTEL_COMMIT}/{path}")
            }
            (Self::GitHub, (_, path)) => format!("{GITHUB}/gregkh/linux/{LINUX_TAG}/{ARCH}/{path}"),
            (Self::Fallback, (INTEL, path)) => {
                format!("https://cdn.jsdelivr.net/gh/intel/perfmon@{INTEL_COMMIT}/{path}")
            }
            (Self::Fallback, (_, path)) => format!(
                "https://git.kernel.org/pub/scm/linux/kernel/git/stable/linux.git/plain/\
                 {ARCH}/{path}?h={LINUX_TAG}"
            ),
        }
    }

    /// Completes `bytes`, the start of a file, and checks that it is the pinned one. A download
    /// that is cut off leaves there what it got.
    pub fn complete(
        &self,
        agent: &Agent,
        pin: &Pin,
        bytes: &mut Vec<u8>,
    ) -> std::result::Result<(), Failure> {
        let address = self.address(&pin.path);
        let was_resumed = !bytes.is_empty();

        // A folder is the user's input, so its faults are errors of usage. A server's never are.
        let kind = if let Self::Folder(_) = self {
            bytes.clear();
            File::open(&address)
                .and_then(|file| read_rest(file, pin, bytes))
                .map_err(|error| Failure::lasting(error.to_string(), Error::io("", error).kind))?;
            Kind::Usage
        } else {
            download(agent, &address, pin, bytes)?;
            Kind::Io
        };

        let Err(cause) = pin.check(bytes) else {
            return Ok(());
        };
        bytes.clear();
        if was_resumed && kind == Kind::Io {
            // The fault may be in the start, which another source may have sent.
            return Err(Failure::passing(cause));
        }
        Err(Failure::lasting(cause, kind))
    }
}

/// Asks a server for what `bytes` lacks of a file.
fn download(
    agent: &Agent,
    address: &str,
    pin: &Pin,
    bytes: &mut Vec<u8>,
) -> std::result::Result<(), Failure> {
    if bytes.len() as u64 >= pin.size {
        bytes.clear();
    }
    let mut request = agent.get(address);
    if !bytes.is_empty() {
        // A range of a compressed file would be counted in its compressed bytes.
        request = request
            .header(header::RANGE, format!("bytes={}-", bytes.len()))
            .header(header::ACCEPT_ENCODING, "identity");
    }

    let response = request
        .call()
        .map_err(|error| Failure::passing(error.into_io().to_string()))?;
    match response.status() {
        StatusCode::PARTIAL_CONTENT => {}
        StatusCode::OK => bytes.clear(),
        _ => return Err(Failure::of_status(&response)),
    }

    read_rest(response.into_body().into_reader(), pin, bytes).map_err(|error| {
        Failure::passing(match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                format!("it was cut off after {} of {} bytes", bytes.len(), pin.size)
            }
            _ => error.to_string(),
        })
    })
}

/// Appends to `bytes` until they are one more than the file should have, which shows a longer one.
fn read_rest(body: impl Read, pin: &Pin, bytes: &mut Vec<u8>) -> io::Result<()> {
    let missing = pin.size.saturating_sub(bytes.len() as u64);
    body.take(missing + 1).read_to_end(bytes)?;
    Ok(())
}

/// An HTTP client that takes its proxy from the environment, and its certificates from the system.
pub fn agent() -> Agent {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, which \
                  public files with pinned checksums do not need"
    )]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crypto);
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("tdtools/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .timeout_connect(Some(ANSWER_TIMEOUT))
        .timeout_recv_response(Some(ANSWER_TIMEOUT))
        .timeout_recv_body(Some(FILE_TIMEOUT))
        .build()
        .into()
}
