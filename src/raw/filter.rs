//! The colour of each site.

use super::{
    Sensor,
    error::{Result, damaged, unsupported},
    tiff::{Directory, Value, tag},
};
use crate::graph::XTRANS_COLOURS;
use crate::{Bayer, Frame, NetKind, XTrans};

pub(super) const SUPER_CCD: &str = "Super CCD sensors, whose sites are staggered";

const BAYER: [([u8; 4], Bayer); 4] = [
    ([0, 1, 1, 2], Bayer::Rggb),
    ([1, 0, 2, 1], Bayer::Grbg),
    ([1, 2, 0, 1], Bayer::Gbrg),
    ([2, 1, 1, 0], Bayer::Bggr),
];

/// A sensor with the colours of its sites, from the corner of the visible area. Every pattern repeats within 6 x 6.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filter {
    pub sensor: Sensor,
    colours: [[u8; 6]; 6],
}

impl Filter {
    /// This X-Trans pattern, or else RGGB.
    #[cfg(feature = "train")]
    pub fn mosaic(pattern: Option<XTrans>) -> Self {
        let rggb = std::array::from_fn(|y| std::array::from_fn(|x| (x % 2 + y % 2) as u8));
        let bayer = Self { sensor: Sensor::Bayer, colours: rggb };
        pattern.map_or(bayer, |pattern| Self { sensor: Sensor::XTrans, colours: pattern.colours() })
    }

    /// That of a frame in host memory.
    pub(super) fn of_frame(frame: &Frame) -> Self {
        let sensor = match frame.kind() {
            NetKind::Bayer => Sensor::Bayer,
            NetKind::XTrans => Sensor::XTrans,
            NetKind::Linear | NetKind::Generic => Sensor::Linear,
        };
        let period = frame.kind().cell_side();
        let colour = |y, x| frame.recorded(y % period, x % period).next().map_or(0, |(colour, _)| colour as u8);
        Self { sensor, colours: std::array::from_fn(|y| std::array::from_fn(|x| colour(y, x))) }
    }

    pub(super) fn read(raw: &Directory, channels: usize) -> Result<Self> {
        if raw.whole(tag::PHOTOMETRIC) != Some(tag::MOSAIC.into()) {
            let sensor = if channels == 3 { Sensor::Linear } else { Sensor::Monochrome };
            return Ok(Self { sensor, colours: [[0; 6]; 6] });
        }
        if channels != 1 {
            return Err(unsupported(format!("a mosaic with {channels} samples a pixel")));
        }
        if raw.whole(tag::CFA_LAYOUT).unwrap_or(1) != 1 {
            return Err(unsupported(SUPER_CCD));
        }
        let codes = raw.get(tag::CFA_PATTERN).ok_or_else(|| damaged("it gives no colour pattern"))?;
        let codes: Vec<u8> = codes.numbers().map(|code| code as u8).collect();
        let [rows, columns] = raw.array(tag::CFA_SIZE).unwrap_or([2.0; 2]).map(|side| side as u8 as usize);
        if rows * columns != codes.len() {
            return Err(damaged("its colour pattern does not have the size that it states"));
        }
        let planes = raw.numbers(tag::CFA_PLANE_COLOURS).unwrap_or(vec![0.0, 1.0, 2.0]);
        if planes.len() > 3 || codes.iter().any(|&code| code > 2) {
            return Err(unsupported("four-colour sensors, and others whose filters are not red, green and blue"));
        }
        if codes.iter().all(|&code| code == codes[0]) {
            return Ok(Self { sensor: Sensor::Monochrome, colours: [[0; 6]; 6] });
        }
        let at = |x: usize, y: usize| codes[y % rows * columns + x % columns];
        let follows = |model: &dyn Fn(usize, usize) -> u8| {
            (0..rows * 6).all(|y| (0..columns * 6).all(|x| at(x, y) == model(x, y)))
        };
        let sensor = if planes != [0.0, 1.0, 2.0] {
            return Err(unsupported("colour planes in another order than red, green, blue"));
        } else if BAYER.iter().any(|(cell, _)| follows(&|x, y| cell[y % 2 * 2 + x % 2])) {
            Sensor::Bayer
        } else if (0..36).any(|shift| follows(&|x, y| XTRANS_COLOURS[(y + shift / 6) % 6][(x + shift) % 6])) {
            Sensor::XTrans
        } else {
            return Err(unsupported(format!("a {columns} x {rows} colour pattern that is neither Bayer nor X-Trans")));
        };
        Ok(Self { sensor, colours: std::array::from_fn(|y| std::array::from_fn(|x| at(x, y))) })
    }

    pub fn is_mosaic(&self) -> bool {
        matches!(self.sensor, Sensor::Bayer | Sensor::XTrans)
    }

    /// The distance, across or down, to the next site that is sure to have the same colour.
    pub fn period(&self) -> usize {
        match self.sensor {
            Sensor::Bayer => 2,
            Sensor::XTrans => 6,
            Sensor::Linear | Sensor::Monochrome => 1,
        }
    }

    #[inline]
    pub fn colour(&self, x: usize, y: usize) -> usize {
        self.colours[y % 6][x % 6].into()
    }

    /// The samples that the sensor records at each pixel.
    pub fn channels(&self) -> usize {
        if self.sensor == Sensor::Linear { 3 } else { 1 }
    }

    /// The channels of a result.
    pub fn colours(&self) -> usize {
        if self.sensor == Sensor::Monochrome { 1 } else { 3 }
    }

    /// The sets of samples that may each clip at a level of their own: the colours, with Bayer's two greens apart.
    pub fn planes(&self) -> usize {
        match self.sensor {
            Sensor::Bayer => 4,
            Sensor::XTrans | Sensor::Linear => 3,
            Sensor::Monochrome => 1,
        }
    }

    /// The plane of a sample, given its place in its row. It repeats every six samples.
    #[inline]
    pub fn plane(&self, at: usize, y: usize) -> usize {
        match self.sensor {
            Sensor::Bayer => y % 2 * 2 + at % 2,
            Sensor::Linear => at % 3,
            Sensor::XTrans | Sensor::Monochrome => self.colour(at, y),
        }
    }

    pub fn colour_of_plane(&self, plane: usize) -> usize {
        if self.sensor == Sensor::Bayer { self.colour(plane % 2, plane / 2) } else { plane }
    }

    /// The pattern as seen from another corner.
    pub fn shifted(&self, x: usize, y: usize) -> Self {
        let colours = std::array::from_fn(|row| std::array::from_fn(|column| self.colour(x + column, y + row) as u8));
        Self { colours, ..*self }
    }

    /// One period of the pattern, in reading order.
    pub fn pattern(&self) -> Vec<u8> {
        self.colours[..self.period()].iter().flat_map(|row| &row[..self.period()]).copied().collect()
    }

    /// The phase of an X-Trans sensor.
    pub fn xtrans(&self) -> Option<XTrans> {
        XTrans::from_colours(self.colours)
    }

    /// The phase of a Bayer sensor. Any other passes for RGGB.
    pub fn bayer(&self) -> Bayer {
        BAYER.iter().find(|(cell, _)| self.pattern() == cell).map_or(Bayer::Rggb, |(_, bayer)| *bayer)
    }
}

/// Sets the tags that describe a mosaic with this pattern.
pub(super) fn describe_mosaic(raw: &mut Directory, rows: usize, pattern: Vec<u8>) {
    raw.set_short(tag::PHOTOMETRIC, tag::MOSAIC);
    raw.set(tag::CFA_SIZE, Value::shorts([rows as u16, (pattern.len() / rows) as u16]));
    raw.set(tag::CFA_PATTERN, Value::bytes(pattern));
    raw.set(tag::CFA_PLANE_COLOURS, Value::bytes([0, 1, 2]));
    raw.set_short(tag::CFA_LAYOUT, 1);
}
