//! A directory of tags.

use std::collections::BTreeMap;

use super::{Value, tag};
use crate::raw::raster::Dimensions;

/// An image file directory: values by tag.
#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub values: BTreeMap<u16, Value>,
}

impl Directory {
    /// Describes a full-size image of interleaved whole numbers.
    pub fn image(shape: Dimensions, bits: u16, photometric: u16, compression: u16) -> Self {
        let mut image = Self::default();
        image.set_long(tag::NEW_SUBFILE_TYPE, 0);
        image.set_long(tag::WIDTH, shape.width);
        image.set_long(tag::HEIGHT, shape.height);
        image.set(tag::BITS, Value::shorts(vec![bits; shape.channels]));
        image.set_short(tag::COMPRESSION, compression);
        image.set_short(tag::PHOTOMETRIC, photometric);
        image.set_short(tag::SAMPLES, shape.channels as u16);
        image.set_short(tag::PLANAR, 1);
        image
    }

    /// Says where strips of `rows` rows lie, given the offset and length of each.
    pub fn set_strips(&mut self, rows: usize, strips: &[(usize, usize)]) {
        self.set_long(tag::ROWS_PER_STRIP, rows);
        self.set(tag::STRIP_OFFSETS, Value::longs(strips.iter().map(|strip| strip.0)));
        self.set(tag::STRIP_BYTES, Value::longs(strips.iter().map(|strip| strip.1)));
    }

    pub fn get(&self, tag: u16) -> Option<&Value> {
        self.values.get(&tag)
    }

    pub fn has(&self, tag: u16) -> bool {
        self.values.contains_key(&tag)
    }

    pub fn set(&mut self, tag: u16, value: Value) {
        self.values.insert(tag, value);
    }

    pub fn set_short(&mut self, tag: u16, value: u16) {
        self.set(tag, Value::shorts([value]));
    }

    pub fn set_long(&mut self, tag: u16, value: usize) {
        self.set(tag, Value::longs([value]));
    }

    /// Sets a tag unless it has a value already.
    pub fn offer(&mut self, tag: u16, value: Value) {
        self.values.entry(tag).or_insert(value);
    }

    pub fn remove(&mut self, tags: &[u16]) {
        self.values.retain(|tag, _| !tags.contains(tag));
    }

    /// A copy with these tags alone.
    pub fn only(&self, tags: &[u16]) -> Self {
        Self { values: tags.iter().filter_map(|&tag| Some((tag, self.get(tag)?.clone()))).collect() }
    }

    pub fn numbers(&self, tag: u16) -> Option<Vec<f64>> {
        Some(self.get(tag)?.numbers().collect())
    }

    /// The values of a tag that has exactly `N` finite ones.
    pub fn array<const N: usize>(&self, tag: u16) -> Option<[f64; N]> {
        let numbers: [f64; N] = self.get(tag)?.numbers().take(N + 1).collect::<Vec<_>>().try_into().ok()?;
        numbers.iter().all(|number| number.is_finite()).then_some(numbers)
    }

    /// The first value of a tag, held within 32 bits.
    pub fn whole(&self, tag: u16) -> Option<usize> {
        Some(self.get(tag)?.numbers().next()? as u32 as usize)
    }

    pub fn text(&self, tag: u16) -> Option<String> {
        let text = self.get(tag)?.bytes.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(text).trim().to_owned())
    }
}
