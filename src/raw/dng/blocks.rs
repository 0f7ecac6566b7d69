//! Where the strips or tiles of a DNG lie, and their assembly into one picture on every core.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::codec::{Codec, Decoded, Scratch};
use crate::raw::{
    error::{Result, damaged, unsupported},
    memory,
    raster::{Dimensions, Raster, Samples},
    source::Source,
    tiff::{Directory, Order, tag},
};

/// Long uncompressed strips are cut to this many rows, to share them among cores.
const SLICE_ROWS: usize = 32;

/// How far a tile may reach past the picture. Writers use tiles of a few hundred pixels, whatever the picture.
const MAX_OVERHANG: usize = 4096;

/// A strip or a tile.
struct Block {
    offset: u64,
    bytes: u64,
    x: usize,
    y: usize,
    /// The first channel that it holds.
    channel: usize,
    /// Its rows that lie within the picture.
    rows: usize,
}

pub struct Layout {
    pub shape: Dimensions,
    /// The size of a whole block.
    block: Dimensions,
    blocks: Vec<Block>,
    codec: Codec,
    /// Into how many fields the rows and the columns are sorted.
    interleave: [usize; 2],
}

impl Layout {
    pub fn new(raw: &Directory, order: Order, source: &Source) -> Result<Self> {
        let need = |tag, name: &str| raw.whole(tag).ok_or_else(|| damaged(format!("it gives no {name}")));
        let (width, height) = (need(tag::WIDTH, "width")?, need(tag::HEIGHT, "height")?);
        memory::check_size(width, height)?;
        let channels = match raw.whole(tag::SAMPLES).unwrap_or(1) {
            channels @ (1 | 3) => channels,
            4 => return Err(unsupported("four-colour pictures")),
            channels => return Err(unsupported(format!("pictures with {channels} samples a pixel"))),
        };
        let planes = if raw.whole(tag::PLANAR) == Some(2) { channels } else { 1 };
        let tiled = raw.has(tag::TILE_OFFSETS) && raw.has(tag::TILE_WIDTH);
        let (block_width, block_height, offsets, lengths) = if tiled {
            let (across, down) = (need(tag::TILE_WIDTH, "tile width")?, need(tag::TILE_HEIGHT, "tile height")?);
            (across, down, tag::TILE_OFFSETS, tag::TILE_BYTES)
        } else {
            let rows = raw.whole(tag::ROWS_PER_STRIP).unwrap_or(height).min(height);
            (width, rows, tag::STRIP_OFFSETS, tag::STRIP_BYTES)
        };
        if !(1..=width + MAX_OVERHANG).contains(&block_width) || !(1..=height + MAX_OVERHANG).contains(&block_height) {
            return Err(damaged(format!("its tiles or strips measure {block_width} x {block_height}")));
        }
        let block = Dimensions { width: block_width, height: block_height, channels: channels / planes };
        let codec = Codec::new(raw, order)?;

        let (across, down) = (width.div_ceil(block.width), height.div_ceil(block.height));
        let count = across * down * planes;
        let list = |tag| raw.get(tag).filter(|list| list.count() >= count).map(|list| list.numbers().take(count));
        let missing = || damaged(format!("it does not say where its {count} tiles or strips lie"));
        let mut lengths = list(lengths);
        let mut blocks = Vec::new();
        for (index, offset) in list(offsets).ok_or_else(missing)?.enumerate() {
            let (x, y) = (index % across * block.width, index / across % down * block.height);
            let rows = block.height.min(height - y);
            let least = codec.fewest_bytes(Dimensions { height: rows, ..block });
            // Cameras misstate the length of uncompressed data, which its size gives anyway.
            let stated = lengths.as_mut().and_then(Iterator::next).map(|bytes| bytes as u64);
            let bytes = if codec.is_plain() { least } else { stated.ok_or_else(missing)? };
            source.check(offset as u64, bytes)?;
            if bytes < least {
                return Err(damaged(format!(
                    "its header claims {width} x {height} pixels, more than its data can hold"
                )));
            }
            blocks.push(Block { offset: offset as u64, bytes, x, y, channel: index / (across * down), rows });
        }
        let interleave = [tag::ROW_INTERLEAVE, tag::COLUMN_INTERLEAVE].map(|tag| raw.whole(tag).unwrap_or(1).max(1));
        let mut layout = Self { shape: Dimensions { width, height, channels }, block, blocks, codec, interleave };
        if layout.codec.is_plain() && down == 1 {
            layout.slice();
        }
        Ok(layout)
    }

    pub fn extents(&self) -> Vec<std::ops::Range<u64>> {
        self.blocks.iter().map(|block| block.offset..block.offset + block.bytes).collect()
    }

    fn slice(&mut self) {
        let row_bytes = self.codec.fewest_bytes(Dimensions { height: 1, ..self.block });
        let mut slices = Vec::new();
        for block in &self.blocks {
            slices.extend((0..block.rows).step_by(SLICE_ROWS).map(|y| {
                let rows = SLICE_ROWS.min(block.rows - y);
                Block { offset: block.offset + y as u64 * row_bytes, bytes: rows as u64 * row_bytes, y, rows, ..*block }
            }));
        }
        (self.blocks, self.block.height) = (slices, SLICE_ROWS);
    }

    pub fn decode(&self, source: &Source, spare: Vec<u16>) -> Result<Raster> {
        let samples = if self.codec.gives_floats() {
            drop(spare);
            Samples::Float(self.assemble(source, Vec::new())?)
        } else {
            Samples::Whole(self.assemble(source, spare)?)
        };
        Ok(Raster { shape: self.shape, samples })
    }

    fn assemble<T: Decoded>(&self, source: &Source, mut samples: Vec<T>) -> Result<Vec<T>> {
        let (shape, block_row) = (self.shape, self.block.row_len());
        memory::refit(&mut samples, shape.len())?;
        let bands: Vec<_> = samples.chunks_mut(shape.row_len() * self.block.height).map(Mutex::new).collect();
        let scratch = || (Vec::new(), Scratch::default(), Vec::new());
        self.blocks.par_iter().try_for_each_init(scratch, |(bytes, scratch, tile), block| {
            memory::refit(bytes, block.bytes as usize)?;
            source.fill(block.offset, bytes)?;
            let band = || bands[block.y / self.block.height].lock().unwrap_or_else(PoisonError::into_inner);
            if self.block.width == shape.width && self.block.channels == shape.channels {
                return T::decode(&self.codec, bytes, self.block, &mut band(), scratch);
            }
            memory::refit(tile, block_row * block.rows)?;
            T::decode(&self.codec, bytes, self.block, tile, scratch)?;
            for (to, from) in band().chunks_mut(shape.row_len()).zip(tile.chunks(block_row)) {
                let to = &mut to[block.x * shape.channels + block.channel..];
                if self.block.channels == shape.channels {
                    let len = to.len().min(from.len());
                    to[..len].copy_from_slice(&from[..len]);
                } else {
                    to.iter_mut().step_by(shape.channels).zip(from).for_each(|(to, from)| *to = *from);
                }
            }
            Ok(())
        })?;
        drop(bands);
        if self.interleave == [1, 1] { Ok(samples) } else { self.deinterleave(&samples) }
    }

    fn deinterleave<T: Decoded>(&self, stored: &[T]) -> Result<Vec<T>> {
        let Dimensions { width, height, channels } = self.shape;
        // The fields before this one hold a share of the side each, and the first few hold one more.
        let place = |index: usize, side: usize, fields: usize| {
            let field = index % fields;
            field * (side / fields) + field.min(side % fields) + index / fields
        };
        let mut samples = memory::zeroed(stored.len())?;
        samples.par_chunks_mut(width * channels).enumerate().for_each(|(y, row)| {
            let from = &stored[place(y, height, self.interleave[0]) * row.len()..];
            for (x, pixel) in row.chunks_mut(channels).enumerate() {
                pixel.copy_from_slice(&from[place(x, width, self.interleave[1]) * channels..][..channels]);
            }
        });
        Ok(samples)
    }
}
