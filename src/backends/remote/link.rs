//! A client's session with one server.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use burn::backend::ops::IntTensorOps;
use burn::backend::tensor::IntTensor;
use burn::backend::{DType, Shape, TensorData};
use burn_remote::ir::{CustomOpIr, TensorIr};
use burn_remote::{ConnectError, CustomOpClient, HostSpec, IrohHost, RemoteBackend, RemoteDevice};
use cubecl::future::block_on;
use iroh::Endpoint;
use iroh::endpoint::BindOpts;
use serde::de::DeserializeOwned;

use super::Keys;
use super::endpoint::{self, SILENCE, explain, network};
use super::ops::{Reply, operand};
use crate::backends::{DeviceError, contain};

/// A server, as the user names it.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    pub address: String,
    keys: Option<Keys>,
}

impl Peer {
    pub fn new(address: String, token: &str) -> Self {
        Self { address, keys: Keys::of(token) }
    }

    /// Refuses what could never reach a server.
    pub fn check(&self) -> Result<&Keys, String> {
        endpoint::check(&self.address)?;
        if self.address.parse::<SocketAddr>().is_ok_and(|socket| socket.ip().is_unspecified() || socket.port() == 0) {
            return Err(format!("{} is an address to listen at; name the server's own", self.address));
        }
        self.keys.as_ref().ok_or_else(|| "the token is empty".into())
    }
}

/// Servers with one token have one identity, which Iroh would take for one machine. So each gets an endpoint of its own.
struct OwnEndpoint(Endpoint);

impl OwnEndpoint {
    /// Binds no more than it takes to reach these sockets.
    fn towards(sockets: &[SocketAddr]) -> Result<Self, DeviceError> {
        let families: [[IpAddr; 2]; 2] = [
            [Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::LOCALHOST.into()],
            [Ipv6Addr::UNSPECIFIED.into(), Ipv6Addr::LOCALHOST.into()],
        ];
        let failed = |error: &dyn std::error::Error| network(format!("cannot open a socket: {}", explain(error)));
        let mut builder = endpoint::builder();
        for [any, loopback] in families {
            let mut family = sockets.iter().filter(|socket| socket.is_ipv4() == any.is_ipv4()).peekable();
            let Some(&first) = family.peek() else { continue };
            let ip = if family.all(|socket| socket.ip().is_loopback()) { loopback } else { any };
            let options = BindOpts::default().set_is_required(*first == sockets[0]);
            builder = builder.bind_addr_with_opts(SocketAddr::new(ip, 0), options).map_err(|error| failed(&error))?;
        }
        endpoint::wait(builder.bind())?.map(Self).map_err(|error| failed(&error))
    }
}

impl Drop for OwnEndpoint {
    fn drop(&mut self) {
        endpoint::close(&self.0);
    }
}

/// A session, and the model that it holds.
pub(super) struct Link {
    device: RemoteDevice,
    model: IntTensor<RemoteBackend>,
    timeout: Duration,
    _endpoint: OwnEndpoint,
}

impl Link {
    pub fn open(peer: &Peer, model: Vec<u8>, timeout: Duration) -> Result<Self, DeviceError> {
        let (keys, sockets) = (peer.check().map_err(network)?, endpoint::resolve(&peer.address)?);
        let endpoint = OwnEndpoint::towards(&sockets)?;
        let host = sockets.into_iter().fold(IrohHost::new(keys.identity().public()), IrohHost::with_address);
        let host = HostSpec::iroh(host.with_endpoint(endpoint.0.clone())).with_credential(keys.credential());
        let address = peer.address.clone();
        let connect = move || {
            let device = host.connect(0).map_err(|error| refusal(error, address))?;
            Ok((RemoteBackend::int_from_data(operand(model), &device), device))
        };
        let (model, device) = Call::start(timeout, connect)?.finish()?;
        Ok(Self { device, model, timeout, _endpoint: endpoint })
    }

    /// Begins an operation on the model and `inputs`. It gives the reply, and `pixel_bytes` of pixels.
    pub fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        op: &'static str,
        inputs: Vec<Vec<u8>>,
        pixel_bytes: usize,
    ) -> Result<Call<(T, TensorData)>, DeviceError> {
        let (device, model) = (self.device.clone(), self.model.clone());
        Call::start(self.timeout, move || {
            let client = CustomOpClient::new(&device);
            let sent = inputs.into_iter().map(|bytes| RemoteBackend::int_from_data(operand(bytes), &device));
            // The clone keeps the operation from consuming the model, even if the link is gone by now.
            let inputs: Vec<_> = [model.clone()].into_iter().chain(sent).map(|tensor| tensor.into_ir()).collect();
            // The reply's length is not known yet. A read gives whatever the server made.
            let outputs = [0, pixel_bytes]
                .map(|len| TensorIr::uninit(client.create_empty_handle(), Shape::new([len]), DType::U8));
            let outputs = client.register(CustomOpIr::new(op, &inputs, &outputs));
            let read =
                |tensor| block_on(RemoteBackend::int_into_data(tensor)).map_err(|_| lost("the connection ended"));
            let outputs = outputs.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
            let [reply, pixels] = <[TensorData; 2]>::try_from(outputs).expect("two were declared");
            let reply: Reply<T> = serde_json::from_slice(reply.as_bytes())
                .map_err(|error| lost(format!("its reply makes no sense to this release of rawburn: {error}")))?;
            let value = reply.map_err(|cause| lost(format!("the server says: {cause}")))?;
            match pixels.as_bytes().len() {
                len if len == pixel_bytes => Ok((value, pixels)),
                len => Err(lost(format!("it sent {len} bytes of pixels, where {pixel_bytes} were due"))),
            }
        })
    }
}

fn lost(cause: impl Into<String>) -> DeviceError {
    DeviceError::Lost { cause: cause.into() }
}

fn refusal(error: ConnectError, address: String) -> DeviceError {
    match error {
        ConnectError::Unauthorized => DeviceError::WrongToken { address },
        // Burn keeps only the text of Iroh's error. Another token gives the server another certificate.
        ConnectError::Unreachable { reason } if reason.contains("invalid peer certificate") => {
            DeviceError::WrongToken { address }
        }
        ConnectError::Unreachable { reason } if reason.starts_with("timed out") => network(format!(
            "no answer from {address} in {} s; is `rawburn serve` running there, with its UDP port open?",
            SILENCE.as_secs()
        )),
        other => network(format!("cannot connect to {address}: {other}")),
    }
}

/// Work on a thread of its own, since burn-remote's client may block for ever or panic. Closing the link ends it.
pub(super) struct Call<T> {
    outcome: Receiver<Result<T, DeviceError>>,
    timeout: Duration,
    /// Time counts from the first wait, so that the calls ahead of this one do not use it up.
    awaited: Option<Instant>,
}

impl<T: Send + 'static> Call<T> {
    fn start(
        timeout: Duration,
        work: impl FnOnce() -> Result<T, DeviceError> + Send + 'static,
    ) -> Result<Self, DeviceError> {
        let (sender, outcome) = channel();
        // The receiver is gone if the call was abandoned.
        let started = std::thread::Builder::new().spawn(move || drop(sender.send(contain(work))));
        started.map_err(|error| lost(format!("cannot start a thread: {error}")))?;
        Ok(Self { outcome, timeout, awaited: None })
    }

    /// The result, or `None` if the deadline comes first.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<Option<T>, DeviceError> {
        let left = self.timeout.saturating_sub(self.awaited.get_or_insert_with(Instant::now).elapsed());
        let patience = deadline.map_or(left, |at| at.saturating_duration_since(Instant::now()).min(left));
        match self.outcome.recv_timeout(patience) {
            Ok(outcome) => outcome.map(Some),
            Err(RecvTimeoutError::Timeout) if patience < left => Ok(None),
            Err(RecvTimeoutError::Timeout) => Err(DeviceError::TimedOut { seconds: self.timeout.as_secs_f64() }),
            Err(RecvTimeoutError::Disconnected) => Err(lost("its answer was already taken")),
        }
    }

    pub fn finish(mut self) -> Result<T, DeviceError> {
        self.wait(None).map(|value| value.expect("there was no deadline"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_hangs_yields_to_a_deadline_and_then_times_out() {
        let (_held, never) = channel::<()>();
        let mut call = Call::start(Duration::from_secs(3600), move || Ok(never.recv().is_ok())).unwrap();
        assert_eq!(call.wait(Some(Instant::now())), Ok(None));
        call.timeout = Duration::from_millis(10);
        assert_eq!(call.finish(), Err(DeviceError::TimedOut { seconds: 0.01 }));
    }
}
