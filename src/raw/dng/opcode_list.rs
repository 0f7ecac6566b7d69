//! The bytes of a DNG's opcode lists.

use crate::raw::{
    error::{Result, damaged},
    tiff::Value,
};

pub const VIGNETTE: u32 = 3;
pub const BAD_PIXELS_BY_VALUE: u32 = 4;
pub const BAD_PIXELS_BY_LIST: u32 = 5;
pub const MAP_TABLE: u32 = 7;
pub const MAP_POLYNOMIAL: u32 = 8;
pub const GAIN_MAP: u32 = 9;
pub const DELTA_BY_ROW: u32 = 10;
pub const DELTA_BY_COLUMN: u32 = 11;
pub const SCALE_BY_ROW: u32 = 12;
pub const SCALE_BY_COLUMN: u32 = 13;
const WARP_RECTILINEAR_2: u32 = 14;

/// The version of DNG that brought opcodes.
const FIRST_VERSION: [u8; 4] = [1, 3, 0, 0];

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
    /// The oldest version of DNG that has it.
    version: [u8; 4],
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
        let [id, version, flags, len] = rest.wholes()?;
        Ok(Opcode {
            id: id as u32,
            version: (version as u32).to_be_bytes(),
            optional: flags & 1 == 1,
            fields: Fields(rest.take(len)?),
            whole: &start[..16 + len],
        })
    };
    (0..count).map(next).collect()
}

/// A list of whole opcodes.
pub fn join(opcodes: &[&[u8]]) -> Value {
    Value::undefined([words(&[opcodes.len()]), opcodes.concat()].concat())
}

/// A whole opcode that no reader may pass over.
pub fn mandatory(id: u32, fields: &[u8]) -> Vec<u8> {
    [&id.to_be_bytes()[..], &FIRST_VERSION, &words(&[0, fields.len()]), fields].concat()
}

pub fn words(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|&value| (value as u32).to_be_bytes()).collect()
}

/// The oldest version of DNG whose readers know every opcode that they may not pass over.
pub fn needed_version(list: &Value) -> [u8; 4] {
    let needed = |opcode: Opcode| match opcode.id {
        _ if opcode.optional => FIRST_VERSION,
        WARP_RECTILINEAR_2 => opcode.version.max([1, 6, 0, 0]),
        _ => opcode.version,
    };
    parse(list).into_iter().flatten().map(needed).fold(FIRST_VERSION, Ord::max)
}
