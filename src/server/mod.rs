//! [`Server`]: this machine's device, offered to others through burn-remote.

mod cache;
mod handlers;

use std::net::SocketAddr;
use std::sync::Arc;

use burn_remote::BURN_REMOTE_ALPN;
use burn_remote::server::TokenAuthorizer;
use iroh::EndpointAddr;
use iroh::endpoint::{BeforeConnectOutcome, EndpointHooks};
use iroh::protocol::Router;

use crate::backends::remote::Keys;
use crate::backends::remote::endpoint::{self, explain, network};
use crate::{Error, Info, Net, Options};
use cache::ModelCache;

/// Whoever can reach a server can test guesses at its token offline, against its public key.
const LEAST_TOKEN_CHARS: usize = 16;

/// This machine's device, offered to clients that use [`Options::remote`]. It serves until it is dropped.
///
/// Traffic is encrypted, and goes straight between the two machines over UDP. A client brings its own network. It can
/// also run any of Burn's tensor operations on this machine's CPU, with no bound on memory: give the token only to
/// those whom you trust with that.
///
/// ```
/// use rawburn::{BackendKind, Denoiser, Net, Options, Server};
///
/// let server = Server::start("127.0.0.1:0", "a long random token", &Options::new().backend(BackendKind::Cpu))?;
/// let options = Options::new().remote(server.address().to_string(), "a long random token");
/// let denoiser: Denoiser = Denoiser::with_options(&Net::shipped(), &options)?;
/// assert_eq!(denoiser.info().backend, BackendKind::Remote);
/// # Ok::<(), rawburn::Error>(())
/// ```
pub struct Server {
    router: Router,
    address: SocketAddr,
    cache: Arc<ModelCache>,
}

impl Server {
    /// Listens at `HOST:PORT`, where port 0 takes any that is free. Networks will be opened with `options`.
    ///
    /// The token cannot be empty, and needs 16 characters unless the address is a loopback one.
    pub fn start(address: &str, token: &str, options: &Options) -> Result<Self, Error> {
        let keys = Keys::of(token).ok_or_else(|| Error::option("the token is empty"))?;
        endpoint::check(address).map_err(Error::option)?;
        let socket = endpoint::resolve(address)?[0];
        check_strength(token, socket)?;
        let cache = Arc::new(ModelCache::new(options.clone()));
        let authorizer = TokenAuthorizer::new(keys.credential()).expect("a hash is not empty");
        let server = handlers::server(&cache).with_authorizer(authorizer);
        let builder = endpoint::builder().secret_key(keys.identity()).hooks(NeverDial);
        let listening = endpoint::wait(async move {
            let builder = builder.bind_addr(socket).map_err(|error| explain(&error))?;
            let endpoint = builder.bind().await.map_err(|error| explain(&error))?;
            let protocol = server.into_protocol(&endpoint).map_err(|error| explain(&error))?;
            Ok::<_, String>(Router::builder(endpoint).accept(BURN_REMOTE_ALPN, protocol).spawn())
        })?;
        let router = listening.map_err(|cause| network(format!("cannot listen at {address}: {cause}")))?;
        Ok(Self { address: router.endpoint().bound_sockets()[0], router, cache })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Opens a network now, so that a fault shows at once and its first client does not wait for kernels.
    pub fn prepare(&self, net: &Net) -> Result<Info, Error> {
        Ok(self.cache.open(&net.to_onnx())?.info())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        endpoint::close(self.router.endpoint());
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Server({})", self.address)
    }
}

fn check_strength(token: &str, socket: SocketAddr) -> Result<(), Error> {
    if socket.ip().is_loopback() || token.trim().chars().count() >= LEAST_TOKEN_CHARS {
        return Ok(());
    }
    Err(Error::option(format!("others can reach {socket}, so the token needs {LEAST_TOKEN_CHARS} characters or more")))
}

/// burn-remote lets a client send a server to fetch a tensor from any address. Ours never connects to anything.
#[derive(Debug)]
struct NeverDial;

impl EndpointHooks for NeverDial {
    async fn before_connect<'a>(&'a self, _: &'a EndpointAddr, _: &'a [u8]) -> BeforeConnectOutcome {
        BeforeConnectOutcome::Reject
    }
}

#[cfg(test)]
mod tests;
