//! The server's side of the custom operations. Nothing that a client states is trusted.

use std::sync::Arc;

use burn::backend::ops::IntTensorOps;
use burn_remote::ir::{BackendIr, CustomOpIr, HandleContainer};
use burn_remote::server::BackendServer;
use serde::Serialize;

use super::ModelCache;
use crate::backends::reference::{HostTensors, host_bytes};
use crate::backends::remote::ops::{self, MAX_SIDE_CELLS, Offer, Order, REVISION, Reply};
use crate::backends::{Format, contain, zeroed};
use crate::{Denoiser, Error, Frame, Region, Request, Sample};

/// Several times any real order.
const MAX_ORDER_BYTES: usize = 4096;

type Handles = HandleContainer<<HostTensors as BackendIr>::Handle>;

/// Burn's backend here only holds the operands. The network runs on a [`Denoiser`], as it does for local work.
pub(super) fn server(cache: &Arc<ModelCache>) -> BackendServer<HostTensors> {
    let (for_open, for_tile) = (cache.clone(), cache.clone());
    BackendServer::<HostTensors>::new([Default::default()])
        .with_custom_op(ops::OPEN, move |handles, op, _| answer(handles, op, |inputs| open(&for_open, inputs)))
        .with_custom_op(ops::TILE, move |handles, op, _| answer(handles, op, |inputs| tile(&for_tile, inputs)))
}

/// Gives `work` an operation's inputs, and makes its outputs of what `work` returns.
fn answer<const N: usize, T: Serialize>(
    handles: &mut Handles,
    op: &CustomOpIr,
    work: impl FnOnce([&[u8]; N]) -> Result<(T, Vec<u8>), Error>,
) {
    let attempt = || {
        let tensors: Vec<_> = op.inputs.iter().map(|input| handles.get_int_tensor::<HostTensors>(input)).collect();
        let rows = tensors.iter().map(host_bytes).collect::<Option<Vec<_>>>().and_then(|rows| rows.try_into().ok());
        work(rows.ok_or_else(|| Error::input(format!("{} takes {N} rows of bytes", op.id)))?)
    };
    let (reply, pixels): (Reply<T>, _) = match contain(|| Ok(attempt())).unwrap_or_else(|panic| Err(panic.into())) {
        Ok((value, pixels)) => (Ok(value), pixels),
        Err(error) => (Err(error.to_string()), Vec::new()),
    };
    for (output, bytes) in op.outputs.iter().zip([ops::json(&reply), pixels]) {
        let tensor = HostTensors::int_from_data(ops::operand(bytes), &Default::default());
        handles.register_int_tensor::<HostTensors>(&output.id, tensor);
    }
}

fn open(cache: &ModelCache, [model]: [&[u8]; 1]) -> Result<(Offer, Vec<u8>), Error> {
    let crate::Info { device, kernels, precision, tile_cells, .. } = cache.open(model)?.info();
    Ok((Offer { revision: REVISION, device, kernels, precision, tile_cells }, Vec::new()))
}

fn tile(cache: &ModelCache, [model, order, samples]: [&[u8]; 3]) -> Result<((), Vec<u8>), Error> {
    if order.len() > MAX_ORDER_BYTES {
        return Err(Error::input(format!("an order has at most {MAX_ORDER_BYTES} bytes")));
    }
    let order: Order = serde_json::from_slice(order).map_err(|error| Error::input(format!("the order: {error}")))?;
    let denoiser = cache.find(&order.model).map_or_else(|| cache.open(model), Ok)?;
    let pixels = run(&denoiser, &order, samples);
    if matches!(pixels, Err(Error::Device(_))) {
        cache.forget(&order.model);
    }
    Ok(((), pixels?))
}

/// The pixels of one tile. Every size is checked before anything is allocated for it.
pub(super) fn run(denoiser: &Denoiser, order: &Order, samples: &[u8]) -> Result<Vec<u8>, Error> {
    let (Order { width, height, encoding, .. }, kind) = (order, denoiser.net().kind());
    let most = MAX_SIDE_CELLS * kind.cell_side();
    if *width.max(height) > most {
        return Err(Error::input(format!("a tile of {width}x{height} pixels: the limit is {most} on a side")));
    }
    let due = width * height * kind.planes() / kind.cell_side().pow(2) * order.format.bytes();
    if samples.len() != due {
        return Err(Error::input(format!("the samples have {} bytes, where {due} are due", samples.len())));
    }
    let levels = [encoding.scale, encoding.offset, encoding.max];
    if ![1, 3].contains(&encoding.channels)
        || !order.black.iter().chain(&order.scale).chain(&levels).all(|v| v.is_finite())
    {
        return Err(Error::input("the order's levels are not finite, or its pixels are neither planar nor RGB"));
    }
    match order.format {
        Format::U8 => run_as::<u8>(denoiser, order, samples),
        Format::U16 => run_as::<u16>(denoiser, order, samples),
        Format::F16 => run_as::<half::f16>(denoiser, order, samples),
        Format::F32 => run_as::<f32>(denoiser, order, samples),
    }
}

fn run_as<T: Sample>(denoiser: &Denoiser, order: &Order, bytes: &[u8]) -> Result<Vec<u8>, Error> {
    // A row of bytes need not be aligned for its samples, here or in the result.
    let mut samples: Vec<T> = zeroed(bytes.len() / size_of::<T>())?;
    bytemuck::cast_slice_mut(&mut samples).copy_from_slice(bytes);
    let mut frame = Frame::for_kind(denoiser.net().kind(), &samples, order.width, order.height)?;
    (frame.source.black, frame.source.scale) = (order.black, order.scale);
    let Order { rows, columns, .. } = order;
    let request =
        Request::new().region(Region { x: columns.start, y: rows.start, width: columns.len(), height: rows.len() });
    request.bounds(&frame)?;
    let mut words: Vec<u32> = zeroed(order.pixel_bytes().div_ceil(size_of::<u32>()))?;
    let pixels = &mut bytemuck::cast_slice_mut(&mut words)[..order.pixel_bytes()];
    denoiser.denoise_encoded(&frame, &request, order.encoding, pixels)?;
    Ok(pixels.to_vec())
}
