//! Decodes a frame of up to four interleaved components, with any predictor and precision, and restart markers.

use super::syntax::{HUFFMAN_TABLES, LENGTHS, LOSSLESS_FRAME, START_OF_IMAGE, START_OF_SCAN, plain_run};
use super::with_quick_shifts;
use crate::raw::{
    error::{RawError, Result, damaged, unsupported},
    memory,
};

const RESTART_INTERVAL: u8 = 0xdd;

/// Codes up to this long are found by one look-up. The table is rebuilt for each tile, so it stays small. With its
/// difference, such a code still fits the 25 bits that the longest one may leave.
const FAST_BITS: u32 = 10;

fn broken() -> RawError {
    damaged("its lossless JPEG data is broken or cut short")
}

/// What a code says: the bits that it takes with its difference, and those of the difference.
#[derive(Clone, Copy, Default)]
struct Symbol {
    total: u8,
    length: u8,
}

#[derive(Clone)]
struct Table {
    fast: Box<[Symbol; 1 << FAST_BITS]>,
    /// Every code in order, with the first 16-bit pattern past it.
    all: Vec<(u32, Symbol)>,
}

impl Table {
    fn new(counts: &[u8], lengths: &[u8]) -> Result<Self> {
        let mut table = Self { fast: Box::new([Symbol::default(); 1 << FAST_BITS]), all: Vec::new() };
        let code_bits = (1_u8..).zip(counts).flat_map(|(bits, &count)| std::iter::repeat_n(bits, count.into()));
        let mut start = 0;
        for (bits, &length) in code_bits.zip(lengths) {
            let end = start + (1 << (16 - bits));
            if end > 1 << 16 || usize::from(length) >= LENGTHS {
                return Err(broken());
            }
            let symbol = Symbol { total: bits + length % 16, length };
            if u32::from(bits) <= FAST_BITS {
                table.fast[start >> (16 - FAST_BITS)..end >> (16 - FAST_BITS)].fill(symbol);
            }
            table.all.push((end as u32, symbol));
            start = end;
        }
        Ok(table)
    }

    #[cold]
    fn long_code(&self, word: u64) -> Option<Symbol> {
        self.all.iter().find(|(end, _)| (word >> 48) < u64::from(*end)).map(|(_, symbol)| *symbol)
    }
}

/// Reads bits from data with its stuffing removed and zeros after its end.
#[derive(Clone, Copy)]
struct Bits<'a> {
    bytes: &'a [u8],
    next: usize,
    word: u64,
    held: u32,
}

impl Bits<'_> {
    /// The zeros after the data: a whole word may be loaded while another is still held.
    const PADDING: usize = 16;

    /// Brings what is held to 56 bits at least.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        self.word |= u64::from_be_bytes(*self.bytes.get(self.next..)?.first_chunk()?) >> self.held;
        self.next += (63 - self.held as usize) / 8;
        self.held |= 56;
        Some(())
    }

    /// One refill serves two of these.
    #[inline(always)]
    fn difference(&mut self, table: &Table) -> Option<u16> {
        let mut symbol = table.fast[(self.word >> (64 - FAST_BITS)) as usize];
        if symbol.total == 0 {
            self.refill()?;
            symbol = table.long_code(self.word)?;
        }
        let mask = (1_u32 << symbol.length) - 1;
        let bits = self.word.rotate_left(symbol.total.into()) as u32 & mask;
        self.word <<= symbol.total;
        self.held -= u32::from(symbol.total);
        let signed = bits.wrapping_sub(std::hint::select_unpredictable(bits <= mask / 2, mask, 0));
        Some(if symbol.length == 16 { 1 << 15 } else { signed as u16 })
    }

    fn overran(&self) -> bool {
        self.next * 8 - self.held as usize > (self.bytes.len() - Self::PADDING) * 8
    }
}

/// A frame whose header has been read.
pub struct Stream<'a> {
    /// Samples in a row, counting every component.
    pub row_len: usize,
    pub height: usize,
    precision: u8,
    predictor: u8,
    shift: u8,
    restart_rows: usize,
    /// One for each component.
    tables: Vec<Table>,
    data: &'a [u8],
}

impl<'a> Stream<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut rest = bytes.strip_prefix(&[0xff, START_OF_IMAGE]).ok_or_else(broken)?;
        let mut tables: [Option<Table>; 4] = Default::default();
        let (mut frame, mut restart_pixels) = (None, 0);
        let pair = |high: u8, low: u8| usize::from(u16::from_be_bytes([high, low]));
        loop {
            while let [0xff, 0xff, ..] = rest {
                rest = &rest[1..];
            }
            let &[0xff, marker, high, low, ref after @ ..] = rest else { return Err(broken()) };
            let mut body;
            (body, rest) = after.split_at_checked(pair(high, low).wrapping_sub(2)).ok_or_else(broken)?;
            match (marker, body) {
                (LOSSLESS_FRAME, &[precision @ 2..=16, h1, h0, w1, w0, count @ 1..=4, ref components @ ..]) => {
                    if count > 1 && components.iter().skip(1).step_by(3).any(|&sampling| sampling != 0x11) {
                        return Err(unsupported("lossless JPEG with subsampled components"));
                    }
                    frame = Some((precision, pair(w1, w0), pair(h1, h0), usize::from(count)));
                }
                (0xc0..=0xc2, &[precision, ..]) => return Err(unsupported(format!("{precision}-bit lossy JPEG"))),
                (HUFFMAN_TABLES, _) => {
                    while let Some(([slot, counts @ ..], after)) = body.split_first_chunk::<17>() {
                        let lengths;
                        let total = counts.iter().map(|&count| usize::from(count)).sum();
                        (lengths, body) = after.split_at_checked(total).ok_or_else(broken)?;
                        // A lossy frame's tables may come before the marker that names it.
                        if let Some(table) = tables.get_mut(usize::from(*slot)) {
                            *table = Table::new(counts, lengths).ok();
                        }
                    }
                }
                (RESTART_INTERVAL, &[high, low]) => restart_pixels = pair(high, low),
                (START_OF_SCAN, &[_, ref components @ .., predictor @ 1..=7, _, shift]) => {
                    let (precision, width, height, count) = frame.ok_or_else(broken)?;
                    let table = |selector: &u8| tables.get(usize::from(selector >> 4))?.clone();
                    let tables: Option<Vec<_>> = components.iter().skip(1).step_by(2).map(table).collect();
                    let tables = tables.filter(|tables| tables.len() == count).ok_or_else(broken)?;
                    // Each sample takes a bit at least.
                    let fits = (1..=rest.len() * 8).contains(&(width * count * height));
                    if !fits || shift >= precision || restart_pixels % width != 0 {
                        return Err(broken());
                    }
                    let restart_rows = if restart_pixels == 0 { height } else { restart_pixels / width };
                    let row_len = width * count;
                    return Ok(Self { row_len, height, precision, predictor, shift, restart_rows, tables, data: rest });
                }
                (START_OF_SCAN, _) => return Err(broken()),
                _ => {}
            }
        }
    }

    /// Fills `out`, which holds `row_len * height` samples.
    pub fn decode(&self, out: &mut [u16], scratch: &mut Vec<u8>) -> Result<()> {
        let mut data = self.data;
        memory::refit(scratch, data.len() + Bits::PADDING)?;
        for rows in out.chunks_mut(self.row_len * self.restart_rows) {
            let len = unstuff(&mut data, scratch);
            let bits = Bits { bytes: &scratch[..len + Bits::PADDING], next: 0, word: 0, held: 0 };
            with_quick_shifts(
                #[inline(always)]
                || match &self.tables[..] {
                    [a] => self.rows(bits, [a], rows),
                    [a, b] => self.rows(bits, [a, b], rows),
                    [a, b, c] => self.rows(bits, [a, b, c], rows),
                    [a, b, c, d] => self.rows(bits, [a, b, c, d], rows),
                    _ => None,
                },
            )
            .ok_or_else(broken)?;
        }
        if self.shift > 0 {
            out.iter_mut().for_each(|sample| *sample <<= self.shift);
        }
        Ok(())
    }

    #[inline(always)]
    fn rows<const N: usize>(&self, mut bits: Bits, tables: [&Table; N], rows: &mut [u16]) -> Option<()> {
        let mut first = [1_u16 << (self.precision - self.shift - 1); N];
        let mut above: &[[u16; N]] = &[];
        for row in rows.as_chunks_mut::<N>().0.chunks_mut(self.row_len / N) {
            let mut left = first;
            if self.predictor == 1 || above.is_empty() {
                for pixel in row.iter_mut() {
                    for c in 0..N {
                        if c % 2 == 0 {
                            bits.refill()?;
                        }
                        left[c] = left[c].wrapping_add(bits.difference(tables[c])?);
                    }
                    *pixel = left;
                }
            } else {
                for (x, pixel) in row.iter_mut().enumerate() {
                    for c in 0..N {
                        if x > 0 {
                            left[c] = predict(self.predictor, [left[c], above[x][c], above[x - 1][c]]);
                        }
                        bits.refill()?;
                        left[c] = left[c].wrapping_add(bits.difference(tables[c])?);
                    }
                    *pixel = left;
                }
            }
            (first, above) = (row[0], row);
        }
        (!bits.overran()).then_some(())
    }
}

fn predict(predictor: u8, neighbours: [u16; 3]) -> u16 {
    let [left, above, corner] = neighbours.map(i32::from);
    (match predictor {
        2 => above,
        3 => corner,
        4 => left + above - corner,
        5 => left + ((above - corner) >> 1),
        6 => above + ((left - corner) >> 1),
        _ => (left + above) >> 1,
    }) as u16
}

/// Moves the coded bytes before the next marker from `data` to `out`, with padding after them; gives their number.
fn unstuff(data: &mut &[u8], out: &mut [u8]) -> usize {
    let mut len = 0;
    loop {
        let run = plain_run(data);
        let stuffed = data.get(run + 1) == Some(&0);
        let kept = run + usize::from(stuffed);
        out[len..len + kept].copy_from_slice(&data[..kept]);
        len += kept;
        let fill = data[run..].iter().take_while(|&&byte| byte == 0xff).count();
        *data = data.get(run + fill + 1..).unwrap_or_default();
        if !stuffed {
            out[len..len + Bits::PADDING].fill(0);
            return len;
        }
    }
}
