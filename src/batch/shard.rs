//! [`Shard`]: one of several parts of a batch.

use std::{path::Path, str::FromStr};

use crate::raw::error::{RawError, Result, setting};

/// One of several parts that hold every file of a batch exactly once. It is written `I/N`, from `1/N` to `N/N`.
///
/// A file's part depends only on its path below the input folder: not on where that is mounted, on the order of the
/// inputs, or on files that come and go between the starts of two parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: u32,
    count: u32,
}

impl Shard {
    /// Part `number` of `count`, counted from 1.
    pub fn new(number: u32, count: u32) -> Result<Self> {
        if !(1..=count).contains(&number) {
            return Err(setting(format!("there is no shard {number}/{count}: they run from 1/N to N/N")));
        }
        Ok(Self { number, count })
    }

    /// Whether this part has the file at `path` below the input folder.
    ///
    /// Cameras number their files, so each run of `count` numbers is dealt round, which keeps the parts even. A hash
    /// picks where the deal starts, so that keeping every third frame does not starve a part.
    pub(super) fn holds(self, path: &Path) -> bool {
        let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
        let digits = stem.iter().rev().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        let (prefix, digits) = stem.split_at(stem.len() - digits);
        let frame = digits.iter().fold(0, |frame, digit| 10 * frame + u32::from(digit - b'0'));
        let mut hash = flate2::Crc::new();
        path.parent().into_iter().flatten().for_each(|folder| hash.update(folder.as_encoded_bytes()));
        hash.update(prefix);
        hash.update(&(frame / self.count).to_le_bytes());
        (u64::from(hash.sum()) + u64::from(frame)) % u64::from(self.count) + 1 == u64::from(self.number)
    }
}

impl FromStr for Shard {
    type Err = RawError;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('/').map(|(number, count)| (number.trim().parse(), count.trim().parse())) {
            Some((Ok(number), Ok(count))) => Self::new(number, count),
            _ => Err(setting("expected two whole numbers, such as 2/8")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(count: u32, paths: impl Iterator<Item = String> + Clone) -> Vec<usize> {
        let size = |number| paths.clone().filter(|path| Shard { number, count }.holds(path.as_ref())).count();
        (1..=count).map(size).collect()
    }

    #[test]
    fn numbered_frames_are_dealt_evenly_and_any_other_names_nearly_so() {
        assert_eq!(sizes(8, (0..800).map(|frame| format!("day 1/IMG_{frame:04}.CR3"))), [100; 8]);
        let names: [fn(usize) -> String; 3] = [
            |index| format!("IMG_{:05}.CR3", 4 * index),
            |index| format!("{index}/image.dng"),
            |index| format!("{index} at dusk.dng"),
        ];
        for name in names {
            let sizes = sizes(4, (0..2000).map(name));
            assert_eq!(sizes.iter().sum::<usize>(), 2000);
            assert!(sizes.iter().all(|size| (440..560).contains(size)), "{}: {sizes:?}", name(1));
        }
    }

    /// Machines with different releases may share a folder. The numbers are from Python's `zlib.crc32`.
    #[test]
    fn a_file_keeps_its_shard_for_good() {
        let number = |path: &str| (1..=100).find(|&number| Shard { number, count: 100 }.holds(path.as_ref()));
        assert_eq!(["IMG_0001.CR3", "2024/june/DSC01234.ARW", "dusk.dng"].map(number), [42, 90, 36].map(Some));
    }
}
