//! The opcodes that a DNG result passes on to change the brightness of its pixels, such as against vignetting.

use super::{
    mapping::Mapping,
    opcode_list::{self, GAIN_MAP, MAP_TABLE, SCALE_BY_COLUMN, VIGNETTE},
};
use crate::{
    Region,
    raw::{
        error::Result,
        raster::Dimensions,
        tiff::{Directory, Value, tag},
    },
};

/// The points along each side of the gain map for a crop.
const CROP_POINTS: usize = 65;

#[derive(Default)]
pub struct Shading(Vec<Mapping>);

impl Shading {
    /// For a result of this size, from the lists that are left once a photo is linear.
    pub fn read(raw: &Directory, shape: Dimensions) -> Result<Self> {
        let mut mappings = Vec::new();
        for list in [tag::OPCODES_2, tag::OPCODES_3].into_iter().filter_map(|tag| raw.get(tag)) {
            for opcode in opcode_list::parse(list)? {
                if matches!(opcode.id, VIGNETTE | MAP_TABLE..=SCALE_BY_COLUMN) {
                    mappings.push(Mapping::read(&opcode, shape, 1.0)?);
                }
            }
        }
        Ok(Self(mappings))
    }

    /// Whether it only multiplies, and so means the same whichever count is white.
    pub fn is_linear(&self) -> bool {
        self.0.iter().all(|mapping| mapping.is_gain)
    }

    /// `pixel` has black at 0 and white at 1.
    #[inline]
    pub fn apply(&self, x: usize, y: usize, pixel: &mut [f32]) {
        self.0.iter().for_each(|mapping| mapping.apply(x, y, pixel));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An opcode list with the gains over a part of the picture, if there are any.
    pub fn for_crop(&self, crop: Region, channels: usize) -> Option<Value> {
        /// Dim enough that no gain clips it.
        const PROBE: f32 = 1.0 / 1024.0;
        let gains: Vec<_> = self.0.iter().filter(|mapping| mapping.is_gain).collect();
        if gains.is_empty() {
            return None;
        }
        let sides = [crop.height, crop.width];
        let points = sides.map(|side| side.min(CROP_POINTS));
        // The first and the last points lie at the centres of the outermost pixels.
        let steps = [0, 1].map(|axis| (sides[axis] - 1) as f64 / (points[axis] - 1) as f64);
        let grid = [steps[0], steps[1], 0.5, 0.5].into_iter().zip(sides.repeat(2)).map(|(at, side)| at / side as f64);
        let mut fields = opcode_list::words(&[0, 0, crop.height, crop.width, 0, channels, 1, 1, points[0], points[1]]);
        fields.extend(grid.flat_map(f64::to_be_bytes).chain(opcode_list::words(&[channels])));
        for point in 0..points[0] * points[1] {
            let [y, x] = [(point / points[1], steps[0]), (point % points[1], steps[1])]
                .map(|(index, step)| (index as f64 * step).round() as usize);
            let mut pixel = vec![PROBE; channels];
            gains.iter().for_each(|gain| gain.apply(crop.x + x, crop.y + y, &mut pixel));
            fields.extend(pixel.into_iter().flat_map(|value| (value / PROBE).to_be_bytes()));
        }
        Some(opcode_list::join(&[&opcode_list::mandatory(GAIN_MAP, &fields)]))
    }
}
