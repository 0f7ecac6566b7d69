//! The engine whose tiles go to a server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use burn::backend::TensorData;
use rayon::prelude::*;

use super::Peer;
use super::link::{Call, Link};
use super::ops::{self, MAX_SIDE_CELLS, Offer, Order, REVISION};
use crate::backends::tile::lines_per_copy;
use crate::backends::{
    Axis, BackendKind, DeviceError, Engine, Info, PendingTile, Planes, Precision, Source, Target, Tile, Times, Watcher,
    zeroed,
};
use crate::graph::{Net, NetKind};

/// One tile runs while the one before comes back and the one after goes out.
const TILES_IN_FLIGHT: usize = 3;

pub(crate) struct RemoteEngine {
    link: Link,
    model: [u8; 32],
    kind: NetKind,
    info: Info,
    /// The server's own, so that tiles are cut as they would be there.
    most_cells: usize,
}

impl RemoteEngine {
    /// Connects, and has the server put the network on its device.
    pub fn new(peer: &Peer, net: &Net, precision: Precision, timeout: Duration) -> Result<Self, DeviceError> {
        let onnx = net.to_onnx();
        let model = blake3::hash(&onnx).into();
        let link = Link::open(peer, onnx, timeout)?;
        let (offer, _) = link.call::<Offer>(ops::OPEN, Vec::new(), 0)?.finish()?;
        if offer.revision != REVISION {
            return Err(unsupported(format!("it speaks revision {}, and this release {REVISION}", offer.revision)));
        }
        let device = format!("{} at {}", offer.device, peer.address);
        let info = Info::new(BackendKind::Remote, offer.precision, &device, &offer.kernels);
        if ![Precision::Auto, offer.precision].contains(&precision) {
            return Err(unsupported(format!("{info} is not in the precision that was asked for")));
        }
        Ok(Self { link, model, kind: net.kind(), info, most_cells: offer.tile_cells.min(MAX_SIDE_CELLS) })
    }

    /// Samples and pixels as floats, each once as a tensor and once as a frame on the wire.
    fn bytes_in_flight(&self, side_cells: usize) -> u64 {
        let floats = side_cells * side_cells * (self.kind.planes() + self.kind.head_outputs());
        (2 * TILES_IN_FLIGHT * floats * size_of::<f32>()) as u64
    }
}

fn unsupported(cause: String) -> DeviceError {
    DeviceError::Unsupported { cause }
}

fn pictures_only() -> DeviceError {
    unsupported("a server takes pictures, not the bare network".into())
}

/// What a tile sees, mirrored where it reaches past the picture, in the samples' own format.
fn gather(source: &Source, tile: &Tile) -> Result<Vec<u8>, DeviceError> {
    let picture = source.bytes()?;
    let (pixel, stride) = (source.pixel_bytes(), source.stride * source.format.bytes());
    // Runs of pixels that lie side by side in the picture too.
    let columns: Vec<usize> = (0..tile.x.seen.len()).map(|x| tile.x.mirrored(x)).collect();
    let runs: Vec<_> = columns.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0] * pixel, run.len() * pixel)).collect();
    let line_bytes = columns.len() * pixel;
    let mut samples = zeroed(tile.y.seen.len() * line_bytes)?;
    samples.par_chunks_mut(line_bytes).enumerate().with_min_len(lines_per_copy(line_bytes)).for_each(|(y, line)| {
        let (row, mut at) = (&picture[tile.y.mirrored(y) * stride..], 0);
        for &(start, len) in &runs {
            line[at..at + len].copy_from_slice(&row[start..start + len]);
            at += len;
        }
    });
    Ok(samples)
}

impl Engine for RemoteEngine {
    fn info(&self) -> Info {
        self.info.clone()
    }

    fn bytes_per_tile(&self, side_cells: usize) -> Option<u64> {
        (side_cells <= self.most_cells).then(|| self.bytes_in_flight(side_cells))
    }

    fn default_budget_bytes(&self) -> u64 {
        self.bytes_in_flight(self.most_cells)
    }

    fn run(&self, _: &Planes, _: Option<Watcher>) -> Result<Planes, DeviceError> {
        Err(pictures_only())
    }

    fn start(
        self: Arc<Self>,
        source: &Source,
        tile: &Tile,
        target: &Target,
    ) -> Result<Box<dyn PendingTile>, DeviceError> {
        let kept = |axis: &Axis| axis.margin()..axis.margin() + axis.kept.len();
        let order = Order {
            model: self.model,
            width: tile.x.seen.len(),
            height: tile.y.seen.len(),
            format: source.format,
            black: source.black,
            scale: source.scale,
            rows: kept(&tile.y),
            columns: kept(&tile.x),
            encoding: target.encoding,
        };
        let call = self.link.call(ops::TILE, vec![ops::json(&order), gather(source, tile)?], order.pixel_bytes())?;
        Ok(Box::new(RemoteTile { call, pixels: None }))
    }

    fn tiles_in_flight(&self) -> usize {
        TILES_IN_FLIGHT
    }

    fn time(&self, _: &Planes) -> Result<Times, DeviceError> {
        Err(pictures_only())
    }
}

struct RemoteTile {
    call: Call<((), TensorData)>,
    pixels: Option<TensorData>,
}

impl PendingTile for RemoteTile {
    fn wait(&mut self, deadline: Option<Instant>, _: Option<&rayon::ThreadPool>) -> Result<bool, DeviceError> {
        if self.pixels.is_none() {
            self.pixels = self.call.wait(deadline)?.map(|((), pixels)| pixels);
        }
        Ok(self.pixels.is_some())
    }

    fn deliver(&mut self, tile: &Tile, target: &mut Target) -> Result<(), DeviceError> {
        self.wait(None, None)?;
        let pixels = self.pixels.as_ref().expect("there was no deadline").as_bytes();
        target.fill(tile, |line, out| {
            out.copy_from_slice(&pixels[line * out.len()..][..out.len()]);
            Ok(())
        })
    }
}
