//! The bytes of a DNG's opcode lists.

use crate::raw::{
    error::{Result, damaged},
    tiff::Value,
};

pub const BAD_PIXELS_BY_VALUE: u32 = 4;
pub const BAD_PIXELS_BY_LIST: u32 = 5;
pub const MAP_TABLE: u32 = 7;
pub const MAP_POLYNOMIAL: u32 = 8;
pub const GAIN_MAP: u32 = 9;
pub const DELTA_BY_ROW: u32 = 10;
pub const DELTA_BY_COLUMN: u32 = 11;
pub const SCALE_BY_ROW: u32 = 12;
pub const SCALE_BY_COLUMN: u32 = 13;

/// The most opcodes in a list. Each is a pass over the picture, and cameras write a handful.
const MAX_OPCODES: usize = 256;

/// The big-endian fields of an opcode.
#[derive(Clone, Copy)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| damaged("an opcode is cut short"))
    }

    pub fn list<const N: usize, T>(&mut self, count: usize, read: fn([u8; N]) -> T) -> Result<Vec<T>> {
        Ok(self.take(count.saturating_mul(N))?.as_chunks().0.iter().copied().map(read).collect())
    }

    pub fn wholes<const N: usize>(&mut self) -> Result<[usize; N]> {
        let values = self.list(N, u32::from_be_bytes)?;
        Ok(std::array::from_fn(|index| values[index] as usize))
    }
}

pub struct Opcode<'a> {
    pub id: u32,
    pub optional: bool,
    pub fields: Fields<'a>,
    /// With its header, as it lies in the list.
    pub whole: &'a [u8],
}

pub fn parse(list: &Value) -> Result<Vec<Opcode<'_>>> {
    let mut rest = Fields(&list.bytes);
    let [count] = rest.wholes()?;
    if count > MAX_OPCODES {
        return Err(damaged(format!("it claims {count} opcodes in one list")));
    }
    let next = |_| {
        let start = rest.0;
        let [id, _version, flags, len] = rest.wholes()?;
        Ok(Opcode {
            id: id as u32,
            optional: flags & 1 == 1,
            fields: Fields(rest.take(len)?),
            whole: &start[..16 + len],
        })
    };
    (0..count).map(next).collect()
}
