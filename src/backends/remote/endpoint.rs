//! Encrypted QUIC endpoints that talk to the addresses they are given: no relay, discovery or port mapping.

use std::future::Future;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::LazyLock;
use std::time::Duration;

use cubecl::future::block_on;
use iroh::endpoint::{Builder, NetReportConfig, PortmapperConfig, QuicTransportConfig, presets};
use iroh::{Endpoint, RelayMode};
use tokio::runtime::Runtime;

use crate::backends::DeviceError;

/// A peer that sends nothing for this long is gone. A busy one still answers the heartbeat.
pub(crate) const SILENCE: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long a peer is given to hear that its connection is closed.
const FAREWELL: Duration = Duration::from_secs(1);

/// Fills a gigabit link with a round trip of 100 ms.
const WINDOW_BYTES: u32 = 16 << 20;

/// A session is one stream, and a client opens one session.
const STREAMS: u32 = 2;

pub(crate) fn network(cause: String) -> DeviceError {
    DeviceError::Network { cause }
}

/// Runs `work` on the endpoints' own threads and waits for it. The caller may be in another runtime, or in none.
pub(crate) fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T, DeviceError> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build());
    let runtime = RUNTIME.as_ref().map_err(|error| network(format!("cannot start the network's threads: {error}")))?;
    block_on(runtime.spawn(work)).map_err(|error| DeviceError::Panicked { message: error.to_string() })
}

/// Refuses what is not `HOST:PORT`, without looking the host up.
pub(crate) fn check(address: &str) -> Result<(), String> {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(()),
        _ => Err(format!("the address {address:?} is not HOST:PORT")),
    }
}

/// Every socket that `HOST:PORT` names, IPv4 first. There is at least one.
pub(crate) fn resolve(address: &str) -> Result<Vec<SocketAddr>, DeviceError> {
    let unknown = |cause: &dyn std::fmt::Display| network(format!("cannot look up {address}: {cause}"));
    let mut sockets: Vec<_> = address.to_socket_addrs().map_err(|error| unknown(&error))?.collect();
    sockets.sort_by_key(SocketAddr::is_ipv6);
    if sockets.is_empty() { Err(unknown(&"it has no address")) } else { Ok(sockets) }
}

/// An endpoint that is bound to nothing yet.
pub(crate) fn builder() -> Builder {
    let transport = QuicTransportConfig::builder()
        .max_idle_timeout(SILENCE.try_into().ok())
        .keep_alive_interval(HEARTBEAT)
        .stream_receive_window(WINDOW_BYTES.into())
        .send_window(WINDOW_BYTES.into())
        .max_concurrent_bidi_streams(STREAMS.into())
        .max_concurrent_uni_streams(0_u32.into())
        // As on the endpoints that Burn binds itself: Iroh can stall where a network card refuses such batches.
        .enable_segmentation_offload(false);
    Endpoint::builder(presets::Minimal)
        .relay_mode(RelayMode::Disabled)
        .portmapper_config(PortmapperConfig::Disabled)
        .net_report_config(NetReportConfig::minimal())
        .clear_ip_transports()
        .transport_config(transport.build())
}

/// Ends every connection, which also fails whatever waits on one.
pub(crate) fn close(endpoint: &Endpoint) {
    let endpoint = endpoint.clone();
    // A peer that does not answer finds out by the silence.
    drop(wait(async move { tokio::time::timeout(FAREWELL, endpoint.close()).await }));
}

/// An error with its causes, which Iroh keeps out of its own message.
pub(crate) fn explain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
