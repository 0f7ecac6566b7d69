//! Values of type UNDEFINED whose fields follow the byte order of their file. Every result is little-endian.

use super::tag;

/// Turns the value of a big-endian file little-endian, where its tag is one of those.
pub fn make_little(tag: u16, bytes: &mut [u8]) {
    // A value that ends early is as broken in either order.
    turn(tag, Fields(bytes)).unwrap_or_default();
}

fn turn(tag: u16, mut fields: Fields) -> Option<()> {
    match tag {
        tag::GAIN_TABLE_MAP | tag::GAIN_TABLE_MAP_2 => {
            // The grid's size, spacing and origin; the length of a table, and five weights.
            fields.turn(4, 2)?;
            fields.turn(8, 4)?;
            fields.turn(4, 6)?;
            if tag == tag::GAIN_TABLE_MAP {
                return fields.turn_rest(4);
            }
            // The type of the gains, then their gamma and range.
            let size = *[1, 2, 2, 4].get(fields.number(4)?)?;
            fields.turn(4, 3)?;
            fields.turn_rest(size)
        }
        // A type, and then a chromaticity or a spectrum.
        tag::ILLUMINANT_DATA_1..=tag::ILLUMINANT_DATA_3 => fields.turn(2, 1).and_then(|()| fields.turn_rest(4)),
        tag::PROFILE_DYNAMIC_RANGE => fields.turn(2, 2).and_then(|()| fields.turn_rest(4)),
        tag::RGB_TABLES | tag::RGB_TABLES_DRAFT => {
            let tables = fields.number(4)?;
            fields.turn(4, usize::from(tag == tag::RGB_TABLES))?;
            (0..tables).try_for_each(|_| {
                let name = fields.number(2)?;
                fields.turn(1, name)?;
                let (divisions, size) = (fields.number(1)?, *[1, 2, 4].get(fields.number(1)?)?);
                // Three bytes about its colours, then the samples, which Adobe's reader takes as they lie in any file.
                fields.turn(1, 3 + divisions.pow(3) * 3 * size)
            })
        }
        tag::EXIF_CFA_PATTERN => fields.turn(2, 2),
        tag::DEVICE_SETTINGS => fields.turn_rest(2),
        // A table of fractions, after the names of its columns.
        tag::OECF | tag::SPATIAL_FREQUENCY_RESPONSE => {
            let bytes = (fields.number(2)? * fields.number(2)?).checked_mul(8)?;
            fields.turn(1, fields.0.len().checked_sub(bytes)?)?;
            fields.turn_rest(4)
        }
        // Seven fractions, two counts, and the time of each exposure.
        tag::COMPOSITE_EXPOSURE_TIMES => {
            fields.turn(4, 14)?;
            fields.turn(2, 2)?;
            fields.turn_rest(4)
        }
        tag::USER_COMMENT | tag::GPS_METHOD | tag::GPS_AREA if fields.0.starts_with(b"UNICODE\0") => {
            fields.turn(1, 8)?;
            // Some programs write little-endian text into any file. Latin letters and the byte order mark tell.
            let zeros = |first: usize| fields.0.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
            let is_little = fields.0.starts_with(&[0xff, 0xfe]) || zeros(1) > 2 * zeros(0) + 1;
            if is_little { Some(()) } else { fields.turn_rest(2) }
        }
        _ => Some(()),
    }
}

/// The part of a value that is still big-endian.
struct Fields<'a>(&'a mut [u8]);

impl Fields<'_> {
    /// Turns `count` fields of `size` bytes.
    fn turn(&mut self, size: usize, count: usize) -> Option<()> {
        self.0.split_off_mut(..size * count)?.chunks_mut(size).for_each(<[u8]>::reverse);
        Some(())
    }

    fn turn_rest(&mut self, size: usize) -> Option<()> {
        self.turn(size, self.0.len() / size)
    }

    /// Turns a whole number, and gives it.
    fn number(&mut self, size: usize) -> Option<usize> {
        let number = self.0.get(..size)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte));
        self.turn(size, 1).map(|()| number)
    }
}
