//! [`Pattern`]: which colour each pixel of a picture records.

use cubecl::prelude::*;

use crate::graph::XTRANS_COLOURS;
use crate::{Bayer, Error, Frame, NetKind, XTrans};

/// A bit for each site of this colour in the upper half of X-Trans. The lower half is the same, three columns on.
const fn x_trans_sites(colour: u8) -> u32 {
    let (mut bits, mut at) = (0, 0);
    while at < 18 {
        bits |= ((XTRANS_COLOURS[at / 6][at % 6] == colour) as u32) << at;
        at += 1;
    }
    bits
}

const RED_SITES: u32 = x_trans_sites(0);
const BLUE_SITES: u32 = x_trans_sites(2);

/// The colour of a site, in a mosaic that begins with a whole cell of this side: 6 for X-Trans, and else RGGB.
#[cube]
pub fn site_colour(cell: u32, x: u32, y: u32) -> u32 {
    let site = y % 3 * 6 + (x + y / 3 * 3) % 6;
    select(cell == 6, ((BLUE_SITES >> site) & 1) + 1 - ((RED_SITES >> site) & 1), x % 2 + y % 2)
}

/// A Bayer or X-Trans mosaic, or for [`NetKind::Linear`] none.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub kind: NetKind,
    /// The column and row of a network's cell at which the picture begins. Only X-Trans begins elsewhere than at 0.
    pub phase: [usize; 2],
}

impl Pattern {
    /// Real tiles meet an X-Trans pattern at every phase, and `choice` picks one.
    pub fn new(kind: NetKind, choice: usize) -> Self {
        Self { kind, phase: if kind == NetKind::XTrans { [choice % 6, choice / 6 % 6] } else { [0; 2] } }
    }

    /// Of a mosaic: 0 for red, 1 for green and 2 for blue.
    pub fn colour(self, x: usize, y: usize) -> usize {
        site_colour(self.kind.cell_side() as u32, (x + self.phase[0]) as u32, (y + self.phase[1]) as u32) as usize
    }

    pub fn x_trans(self) -> Option<XTrans> {
        XTrans::from_colours(std::array::from_fn(|y| std::array::from_fn(|x| self.colour(x, y) as u8)))
    }

    /// The recorded values of a demosaiced picture.
    pub fn samples(self, pixels: &[[f32; 3]], width: usize) -> Vec<f32> {
        if self.kind == NetKind::Linear {
            return pixels.as_flattened().to_vec();
        }
        pixels.iter().enumerate().map(|(at, pixel)| pixel[self.colour(at % width, at / width)]).collect()
    }

    /// Fills in each missing colour with the mean of the neighbours that have it, the nearer four counting double.
    #[cfg(any(test, not(feature = "train")))]
    pub fn interpolate(self, sites: &[f32], width: usize) -> Vec<[f32; 3]> {
        let around = |at: usize, side: usize| at.saturating_sub(1)..side.min(at + 2);
        let pixel = |at: usize| {
            let (x, y, mut sums, mut weights) = (at % width, at / width, [0.0; 3], [f32::MIN_POSITIVE; 3]);
            for (u, v) in around(y, sites.len() / width).flat_map(|v| around(x, width).map(move |u| (u, v))) {
                let weight = if u == x || v == y { 2.0 } else { 1.0 };
                sums[self.colour(u, v)] += weight * sites[v * width + u];
                weights[self.colour(u, v)] += weight;
            }
            [0, 1, 2].map(|colour| if colour == self.colour(x, y) { sites[at] } else { sums[colour] / weights[colour] })
        };
        (0..sites.len()).map(pixel).collect()
    }

    pub fn frame(self, samples: &[f32], [width, height]: [usize; 2]) -> Result<Frame<'_>, Error> {
        match self.x_trans() {
            Some(pattern) => Frame::xtrans(samples, width, height, pattern),
            None if self.kind == NetKind::Bayer => Frame::bayer(samples, width, height, Bayer::Rggb),
            None => Frame::rgb(samples, width, height),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interpolation_brings_a_flat_colour_back_from_every_mosaic() {
        let flat = vec![[0.25, 0.5, 0.125]; 12 * 12];
        for pattern in
            (0..36).map(|phase| Pattern::new(NetKind::XTrans, phase)).chain([Pattern::new(NetKind::Bayer, 0)])
        {
            let pixels = pattern.interpolate(&pattern.samples(&flat, 12), 12);
            assert!(pixels[12..132].chunks(12).all(|row| row[1..11] == flat[..10]), "{pattern:?}");
        }
    }
}
