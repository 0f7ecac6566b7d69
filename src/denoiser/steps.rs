//! Which engines a choice of backend and precision stands for, best first.

use std::sync::Arc;

use super::Options;
use super::ladder::Step;
use crate::backends::Host;
use crate::{BackendKind, DeviceError, Error, Net, Precision};

pub(super) fn steps(net: &Net, backend: BackendKind, options: &Options) -> Result<Vec<Step>, Error> {
    let host = |open: fn(&Net) -> Result<Host, DeviceError>| {
        let net = net.clone();
        Step { same_device: false, open: Box::new(move || Ok(Arc::new(open(&net)?))) }
    };
    match (backend, options.precision) {
        (BackendKind::Cpu | BackendKind::NdArray, Precision::F16) => Err(Error::option("f16 needs the wgpu backend")),
        (BackendKind::Cpu | BackendKind::Auto, _) => Ok(vec![host(Host::cpu)]),
        (BackendKind::NdArray, _) => Ok(vec![host(Host::reference)]),
        (BackendKind::Wgpu, _) => {
            Err(DeviceError::Unavailable { cause: "this build has no GPU kernels".into() }.into())
        }
    }
}
