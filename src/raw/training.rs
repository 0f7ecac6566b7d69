//! What training reads of a photo.

use super::{
    Photo, Sensor,
    colour::{Colour, Matrix},
    demosaic,
    dng::Levels,
    filter::Filter,
    raster::with_samples,
};
use crate::{Region, XTrans};

/// Demosaics rows of this X-Trans pattern, or else of RGGB, as photos are. Pixels near the edges come out roughly.
pub(crate) fn demosaic_mosaic(sites: Vec<f32>, width: usize, pattern: Option<XTrans>) -> Vec<[f32; 3]> {
    Filter::mosaic(pattern).demosaic(sites, width)
}

impl Photo {
    /// A region in the camera's colours, plainly demosaiced, from 0 to 1. Each site keeps the value that it recorded.
    pub(crate) fn linear_rgb(&self, region: Region) -> Vec<[f32; 3]> {
        let mut pixels = vec![[0.0; 3]; region.width * region.height];
        demosaic::for_each_pixel(self, region, &mut pixels, |pixel, colour| pixel[0] = colour);
        pixels
    }

    /// What a mosaic recorded at a site, from 0 to 1.
    pub(crate) fn site(&self, x: usize, y: usize) -> f32 {
        let count = with_samples!(&self.raster.samples, counts => Into::into(counts[y * self.width() + x]));
        self.levels.normalise(Levels::slot(1, y, x), count)
    }

    pub(crate) fn filter_period(&self) -> usize {
        self.filter.period()
    }

    /// The column and row of a Bayer sensor's first red site; for any other sensor, the corner.
    pub(crate) fn first_red(&self) -> [usize; 2] {
        let red = (0..4).find(|at| self.sensor() == Sensor::Bayer && self.filter.colour(at % 2, at / 2) == 0);
        red.map_or([0; 2], |at| [at % 2, at / 2])
    }

    /// The pattern of an X-Trans sensor, as seen from a region's corner.
    pub(crate) fn x_trans_in(&self, region: Region) -> Option<XTrans> {
        self.filter.shifted(region.x, region.y).xtrans()
    }

    /// From the camera's colours to white-balanced linear sRGB, and to linear Rec. 2020 as a network takes it.
    pub(crate) fn colour_matrices(&self) -> (Matrix, Matrix) {
        let colour = Colour::read(&self.tags.root);
        (colour.balanced_to_srgb().after(Matrix::diagonal(colour.neutral.map(f32::recip))), colour.rec2020().0)
    }
}
