//! One tile on its way through a GPU. Several overlap their upload, their launches and their way back.

use std::time::{Duration, Instant};

use super::device::{Gpu, Submission};
use super::image::{PITCH_BYTES, Uploaded};
use super::loaded::{Execution, LoadedNet};
use super::pixels::{HEADER_BYTES, pixel_bytes};
use super::staging::{Mapping, Pool, Staging};
use super::workspace::{PIXELS, SAMPLES};
use crate::backends::{DeviceError, PendingTile, Pixels, Samples, Source, Target, Tile};

pub(super) struct SubmittedTile {
    staging: Option<Staging>,
    pool: Pool,
    submission: Submission,
    mapping: Mapping,
    pitch_bytes: usize,
    timeout: Duration,
    /// Last, so that the device closes after all that is on it.
    gpu: Gpu,
}

impl SubmittedTile {
    /// Queues the tile's upload, its launches and its way back.
    pub fn new(
        gpu: &Gpu,
        network: &LoadedNet,
        pool: &Pool,
        timeout: Duration,
        source: &Source,
        tile: &Tile,
        target: &Target,
    ) -> Result<Self, DeviceError> {
        let (pitch_bytes, result_bytes) = pixel_bytes(&target.encoding, tile);
        let part = Uploaded::for_tile(source, tile);
        // Of a picture that is on the GPU, or stays there, only the header travels.
        let up_bytes = if matches!(source.samples, Samples::Host(_)) { part.bytes() } else { PITCH_BYTES };
        let down_bytes = if matches!(target.pixels, Pixels::Host(_)) { result_bytes } else { HEADER_BYTES };
        #[cfg_attr(target_os = "macos", expect(unused_mut))]
        let mut staging = pool.take(gpu, up_bytes, down_bytes)?;
        let (up, down) = (staging.up.clone(), staging.down.clone());
        if let Samples::Host(_) = source.samples {
            staging.fill(source, &part)?;
        }
        gpu.checked(0, |_| staging.up.unmap())?;

        let cell = network.packed.net.kind().cell_side();
        let sides = [&tile.y, &tile.x].map(|axis| axis.seen.len() / cell);
        let queue_launches = |execution: &mut Execution| {
            let (samples, at) = gpu.resolve(&execution.buffers[SAMPLES])?;
            gpu.submit(|encoder| match source.samples {
                Samples::Host(_) => encoder.copy_buffer_to_buffer(&up, 0, &samples, at, up_bytes as u64),
                Samples::Gpu(image) => image.copy_out(encoder, source, &part, (&samples, at)),
            })?;
            execution.queue_tile(source, &part, tile, &target.encoding)?;
            gpu.resolve(&execution.buffers[PIXELS])
        };
        // All on the device's thread, since each call from another would have to wake it, and be woken in turn.
        let queue_with_copy = || {
            network.with_workspace(sides, part.bytes(), result_bytes, |execution| {
                execution.queue(|execution| {
                    let (pixels, at) = queue_launches(execution)?;
                    gpu.submit(|encoder| {
                        encoder.copy_buffer_to_buffer(&pixels, at, &down, 0, down_bytes as u64);
                        if let Pixels::Gpu(image) = target.pixels {
                            image.copy_in(encoder, target, tile, (&pixels, at + HEADER_BYTES as u64), pitch_bytes);
                        }
                    })
                })
            })
        };
        #[cfg(target_os = "macos")]
        let submission = queue_with_copy()?;
        // Small tiles gain nothing by the transfer queue, but the check tile must go the way of the others.
        #[cfg(not(target_os = "macos"))]
        let submission = match staging.transfer.as_mut().filter(|_| matches!(target.pixels, Pixels::Host(_))) {
            Some((pixels, download)) => network.with_workspace(sides, part.bytes(), 0, |execution| {
                execution.buffers[PIXELS] = pixels.clone();
                execution.queue(|execution| {
                    queue_launches(execution).and_then(|_| download.start(down_bytes)).map(|()| gpu.submitted())
                })
            })?,
            None => queue_with_copy()?,
        };
        let mapping = staging.request(gpu)?;
        Ok(Self {
            staging: Some(staging),
            pool: pool.clone(),
            submission,
            mapping,
            pitch_bytes,
            timeout,
            gpu: gpu.clone(),
        })
    }
}

impl PendingTile for SubmittedTile {
    fn wait(&mut self, deadline: Option<Instant>, _: Option<&rayon::ThreadPool>) -> Result<bool, DeviceError> {
        self.gpu.wait(&self.submission, deadline, self.timeout)
    }

    fn deliver(&mut self, tile: &Tile, target: &mut Target) -> Result<(), DeviceError> {
        let staging = self.staging.take().ok_or_else(|| DeviceError::lost("a tile was delivered twice"))?;
        self.mapping.check()?;
        let (view, pitch, timeout) =
            (staging.down.get_mapped_range(..).map_err(DeviceError::lost)?, self.pitch_bytes, self.timeout);
        let read =
            |start: usize, bytes: usize| staging.wait_for(start + bytes, timeout).map(|()| &view[start..][..bytes]);
        if read(0, HEADER_BYTES)?[..4] != [0; 4] {
            return Err(DeviceError::NotFinite);
        }
        if let Pixels::Host(_) = target.pixels {
            target.fill(tile, |line, out| {
                out.copy_from_slice(&read(HEADER_BYTES + line * pitch, pitch)?[..out.len()]);
                Ok(())
            })?;
        }
        drop(view);
        self.gpu.checked(0, |_| staging.down.unmap())?;
        self.pool.give_back(&self.gpu, staging);
        Ok(())
    }
}
