//! Where the files come from: the vendors, or a mirror.

use super::pins::Pin;
use indicatif::ProgressBar;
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
    tls::{RootCerts, TlsConfig},
};

const INTEL_COMMIT: &str = "6dadedf3aa483393943e044ba5ec88a4507cd040";
const LINUX_TAG: &str = "v7.3.8";

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const FILE_TIMEOUT: Duration = Duration::from_secs(600);

/// The source of the files.
pub enum Origin {
    /// The vendors' own repositories.
    Upstream(Agent),
    /// A mirror at this URL.
    Server(Agent, String),
    /// A mirror on this machine.
    Folder(PathBuf),
}

impl Origin {
    /// The origin that `--from` names, or else the vendors.
    pub fn new(from: Option<&str>) -> Result<Self> {
        let Some(from) = from else {
            return Ok(Self::Upstream(agent()));
        };
        match from.split_once("://") {
            None => Ok(Self::Folder(from.into())),
            Some(("file", folder)) => Ok(Self::Folder(folder.into())),
            Some(("http" | "https", _)) => {
                Ok(Self::Server(agent(), from.trim_end_matches('/').into()))
            }
            Some((scheme, _)) => Err(Error::usage(format!(
                "--from takes a folder or an http or https URL, not {scheme}"
            ))),
        }
    }

    /// Downloads a file, and checks that it is the pinned one.
    pub fn get(&self, pin: &Pin, bar: &ProgressBar) -> Result<Vec<u8>> {
        let address = self.address(&pin.path);
        let mut bytes = Vec::new();
        let read = self.open(&address).and_then(|body| {
            bar.wrap_read(body)
                .take(pin.size + 1)
                .read_to_end(&mut bytes)
        });

        if let Err(error) = read {
            let cause = match error.kind() {
                io::ErrorKind::UnexpectedEof => {
                    format!("it was cut off after {} of {} bytes", bytes.len(), pin.size)
                }
                _ => error.to_string(),
            };
            return Err(self.cannot_fetch(&address, &cause, Error::io(&address, error).kind));
        }
        if let Err(cause) = pin.check(&bytes) {
            return Err(self.cannot_fetch(&address, &cause, Kind::Usage));
        }
        Ok(bytes)
    }

    /// A folder is the user's input, and fails with `kind_in_folder`. A download is never that.
    fn cannot_fetch(&self, address: &str, cause: &str, kind_in_folder: Kind) -> Error {
        let kind = match self {
            Self::Folder(_) => kind_in_folder,
            _ => Kind::Io,
        };
        let fix = match self {
            Self::Upstream(_) => {
                "check the network and HTTPS_PROXY, or name a mirror with --from".into()
            }
            _ => format!(
                "a mirror holds intel-perfmon/ at commit {INTEL_COMMIT:.12} \
                 and linux-pmu-events/ of {LINUX_TAG}"
            ),
        };

        let address = without_password(address);
        let message = format!("cannot fetch {address}: {cause}; nothing was changed");
        Error::new(kind, message).with_fix(fix)
    }

    fn address(&self, path: &str) -> String {
        match (self, path.split_once('/').unwrap_or_default()) {
            (Self::Folder(folder), _) => folder.join(path).display().to_string(),
            (Self::Server(_, base), _) => format!("{base}/{path}"),
            (_, (INTEL, path)) => {
                format!("https://raw.githubusercontent.com/intel/perfmon/{INTEL_COMMIT}/{path}")
            }
            (_, (_, path)) => format!(
                "https://git.kernel.org/pub/scm/linux/kernel/git/stable/linux.git/plain/\
                 tools/perf/pmu-events/arch/{path}?h={LINUX_TAG}"
            ),
        }
    }

    fn open(&self, address: &str) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Folder(_) => Box::new(File::open(address)?),
            Self::Upstream(agent) | Self::Server(agent, _) => Box::new(
                agent
                    .get(address)
                    .call()
                    .map_err(ureq::Error::into_io)?
                    .into_body()
                    .into_reader(),
            ),
        })
    }
}

/// An HTTP client that takes its proxy from the environment, and its certificates from the system.
fn agent() -> Agent {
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
        .timeout_connect(Some(ANSWER_TIMEOUT))
        .timeout_recv_response(Some(ANSWER_TIMEOUT))
        .timeout_recv_body(Some(FILE_TIMEOUT))
        .build()
        .into()
}

/// An address without its user and password, since messages end up in logs.
fn without_password(address: &str) -> String {
    if let Some((scheme, rest)) = address.split_once("://")
        && let Some((_, rest)) = rest.rsplit_once('@')
    {
        return format!("{scheme}://{rest}");
    }
    address.into()
}
