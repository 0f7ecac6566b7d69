//! Encodes 16-bit samples with the left neighbour as predictor, the only one that darktable reads.

use std::cmp::Reverse;

use super::syntax::{END_OF_IMAGE, HUFFMAN_TABLES, LENGTHS, LOSSLESS_FRAME, START_OF_IMAGE, START_OF_SCAN, plain_run};
use super::with_quick_shifts;

const DIFFERENCES: usize = 1 << 16;

/// So many bits and a part byte fit one 64-bit word.
const MOST_BITS: u32 = 56;

/// With 15 bits of difference after each, two codes of this length are no more than that.
const LONGEST_CODE: usize = 13;

/// The code is fitted to one difference in this many. Being prime, it meets every component and column.
const SAMPLING: usize = 31;

/// How each difference is written: its bits with those of its code, and how many they are.
#[derive(Default)]
struct Codes {
    bits: Vec<u32>,
    lens: Vec<u8>,
}

/// Holds the scratch memory of one thread.
#[derive(Default)]
pub struct Encoder {
    differences: Vec<u16>,
    codes: Codes,
    bits: Vec<u8>,
}

impl Encoder {
    /// Replaces `out` with a frame of `width` by `height` pixels. Short and missing rows repeat what came before.
    pub fn encode<'a>(
        &mut self,
        rows: impl Iterator<Item = &'a [u16]>,
        width: usize,
        height: usize,
        components: usize,
        out: &mut Vec<u8>,
    ) {
        self.differences.clear();
        let mut above = [1_u16 << 15; 4];
        for (index, row) in rows.enumerate() {
            for (&sample, above) in row.iter().take(components).zip(&mut above) {
                self.differences.push(sample.wrapping_sub(std::mem::replace(above, sample)));
            }
            let rest = row.get(components..).unwrap_or_default();
            self.differences.extend(rest.iter().zip(row).map(|(sample, left)| sample.wrapping_sub(*left)));
            self.differences.resize((index + 1) * width * components, 0);
        }
        self.differences.resize(height * width * components, 0);

        let code_lengths = fit_code(&self.differences);
        let mut order: [usize; LENGTHS] = std::array::from_fn(|length| length);
        order.sort_by_key(|&length| code_lengths[length]);
        write_header(out, width, height, components, &code_lengths, &order);

        self.codes.fill(&code_lengths, &order, longest(&self.differences));
        let used = with_quick_shifts(
            #[inline(always)]
            || self.pack(),
        );
        let mut rest = &self.bits[..used];
        while let Some((run, after)) = rest.split_at_checked(plain_run(rest) + 1) {
            out.extend_from_slice(run);
            out.push(0);
            rest = after;
        }
        out.extend_from_slice(rest);
        out.extend([0xff, END_OF_IMAGE]);
    }

    /// Packs the differences into `self.bits` and gives the number of bytes.
    #[inline(always)]
    fn pack(&mut self) -> usize {
        self.bits.resize(self.differences.len() * 4 + 16, 0);
        let bytes = &mut self.bits[..];
        let (mut word, mut pending, mut used) = (0_u64, 0_u32, 0);
        let mut put = |(bits, len): (u64, u32)| {
            word = word << len | bits;
            pending += len;
            bytes[used..used + 8].copy_from_slice(&word.wrapping_shl(pending.wrapping_neg()).to_be_bytes());
            used += pending as usize / 8;
            pending %= 8;
        };
        let (bits, lens) = (&self.codes.bits[..DIFFERENCES], &self.codes.lens[..DIFFERENCES]);
        let coded = |difference: u16| (bits[usize::from(difference)].into(), lens[usize::from(difference)].into());
        let joined = |first: (u64, u32), second: (u64, u32)| (first.0 << second.1 | second.0, first.1 + second.1);
        let (fours, rest) = self.differences.as_chunks();
        for &[a, b, c, d] in fours {
            let (first, second) = (joined(coded(a), coded(b)), joined(coded(c), coded(d)));
            if first.1 + second.1 <= MOST_BITS {
                put(joined(first, second));
            } else {
                put(first);
                put(second);
            }
        }
        rest.iter().for_each(|&difference| put(coded(difference)));
        // Ones fill the last byte.
        put((0x7f, 7));
        used
    }
}

/// A difference's length in bits.
fn length(difference: u16) -> usize {
    16 - difference.cast_signed().unsigned_abs().leading_zeros() as usize
}

fn longest(differences: &[u16]) -> usize {
    let sizes = differences.iter().fold(0, |all, difference| all | difference.cast_signed().unsigned_abs());
    16 - sizes.leading_zeros() as usize
}

impl Codes {
    /// For the differences of up to `longest` bits.
    fn fill(&mut self, code_lengths: &[usize; LENGTHS], order: &[usize; LENGTHS], longest: usize) {
        self.bits.resize(DIFFERENCES, 0);
        self.lens.resize(DIFFERENCES, 0);
        let (mut code, mut previous) = (0_u32, 0);
        for &length in order {
            code <<= code_lengths[length] - previous;
            previous = code_lengths[length];
            let (extra, count) = (length % 16, 1 << (length % 16).saturating_sub(1));
            // The first difference of each run, and the bits that follow its code.
            let runs = match length {
                _ if length > longest => &[][..],
                0 | 16 => &[(length << 11, 0)],
                _ => &[(count, count as u32), (DIFFERENCES + 1 - 2 * count, 0)],
            };
            for &(first, after) in runs {
                self.bits[first..][..count].iter_mut().zip(code << extra | after..).for_each(|(to, bits)| *to = bits);
                self.lens[first..][..count].fill((previous + extra) as u8);
            }
            code += 1;
        }
    }
}

/// Huffman code lengths for every length of difference, leaving free the code of all ones, which JPEG reserves.
fn fit_code(differences: &[u16]) -> [usize; LENGTHS] {
    let mut counts = [0_usize; LENGTHS];
    for &difference in differences.iter().step_by(SAMPLING) {
        counts[length(difference)] += 1;
    }
    // A floor under the rare counts bounds the depth of the tree.
    let mut floor = 1;
    loop {
        let mut code_lengths = [0; LENGTHS];
        // Each tree is its weight and the set of its leaves; the empty one stands for the reserved code.
        let mut trees: Vec<(usize, u32)> = (0..LENGTHS).map(|leaf| (counts[leaf].max(floor), 1 << leaf)).collect();
        trees.push((0, 0));
        while trees.len() > 1 {
            trees.sort_unstable_by_key(|&tree| Reverse(tree));
            let joined = trees.drain(trees.len() - 2..).fold((0, 0), |sum, tree| (sum.0 + tree.0, sum.1 | tree.1));
            (0..LENGTHS).for_each(|leaf| code_lengths[leaf] += (joined.1 >> leaf & 1) as usize);
            trees.push(joined);
        }
        if code_lengths.iter().all(|&length| length <= LONGEST_CODE) {
            return code_lengths;
        }
        floor *= 4;
    }
}

fn write_header(
    out: &mut Vec<u8>,
    width: usize,
    height: usize,
    components: usize,
    code_lengths: &[usize; LENGTHS],
    order: &[usize; LENGTHS],
) {
    let count = components as u8;
    out.clear();
    out.extend([0xff, START_OF_IMAGE, 0xff, LOSSLESS_FRAME, 0, 8 + 3 * count, 16]);
    out.extend([height as u16, width as u16].into_iter().flat_map(u16::to_be_bytes));
    out.push(count);
    out.extend((0..count).flat_map(|component| [component, 0x11, 0]));
    out.extend([0xff, HUFFMAN_TABLES, 0, 19 + LENGTHS as u8, 0]);
    out.extend((1..=16).map(|bits| code_lengths.iter().filter(|&&length| length == bits).count() as u8));
    out.extend(order.map(|length| length as u8));
    out.extend([0xff, START_OF_SCAN, 0, 6 + 2 * count, count]);
    out.extend((0..count).flat_map(|component| [component, 0]));
    out.extend([1, 0, 0]);
}
