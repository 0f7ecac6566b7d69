//! Evens out the two greens of a Bayer sensor. Light that leaks between sites makes them differ, by an amount that can
//! change across the frame, and a network would take the difference for a maze of detail.

use rayon::prelude::*;

use super::{
    Sensor,
    clipping::Clipping,
    dng::Levels,
    filter::Filter,
    raster::{Count, Dimensions, Raster, with_samples},
    statistics::median,
};

/// The split is measured in square cells: this many along the longer side, unless they would be smaller than the least.
const CELLS: usize = 32;
const LEAST_SIDE: usize = 32;

/// About the sites that are read in a cell, and the fewest that tell anything.
const CELL_SITES: usize = 400;
const FEWEST_SITES: usize = 32;

/// A split is left alone under this size, where it cannot be seen, or within this many standard errors of none.
const LEAST_SPLIT: f32 = 0.003;
const ERRORS: f32 = 5.0;

/// A greater difference between the greens is fine stripes in the scene.
const MOST_SPLIT: f32 = 0.2;

/// A cell whose standard error is greater than this is too dark or too busy to tell anything.
const MOST_ERROR: f32 = 0.03;

/// The upper green less the lower one, over their mean.
#[derive(Clone, Copy)]
struct Split {
    value: f32,
    error: f32,
}

impl Split {
    /// The median of several, which a striped subject in a few cells does not move.
    fn median(splits: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        let value = median(splits.clone().map(|split| split.value))?;
        // Texture scatters the cells by more than their noise does.
        let scatter = 1.48 * median(splits.clone().map(|split| (split.value - value).abs()))?;
        let error = median(splits.clone().map(|split| split.error))?.max(scatter);
        Some(Self { value, error: 1.25 * error / (splits.count() as f32).sqrt() })
    }

    fn differs_from(self, usual: f32) -> bool {
        (self.value - usual).abs() > LEAST_SPLIT.max(ERRORS * self.error)
    }
}

/// Moves each green halfway to the other, so that their mean stays. Clipped sites stay too.
pub(super) fn even_out(raster: &mut Raster, filter: &Filter, levels: &Levels, clipping: &Clipping) {
    if filter.sensor != Sensor::Bayer {
        return;
    }
    let shape = raster.shape;
    let side = shape.width.max(shape.height).div_ceil(CELLS).max(LEAST_SIDE).next_multiple_of(2);
    let grid = [shape.width, shape.height].map(|len| len.div_ceil(side));
    let mosaic = Mosaic { shape, filter, levels, clipping, side, grid };
    with_samples!(&mut raster.samples, samples => {
        let field = mosaic.field(samples);
        if field.iter().any(|&split| split != 0.0) {
            mosaic.correct(samples, &field);
        }
    });
}

struct Mosaic<'a> {
    shape: Dimensions,
    filter: &'a Filter,
    levels: &'a Levels,
    clipping: &'a Clipping,
    side: usize,
    /// The cells across and down.
    grid: [usize; 2],
}

impl Mosaic<'_> {
    fn first_green(&self, y: usize) -> usize {
        usize::from(self.filter.colour(0, y) != 1)
    }

    /// The split of every cell, in rows.
    fn field<T: Count>(&self, samples: &[T]) -> Vec<f32> {
        let [across, down] = self.grid;
        let measure = |cell| self.measure(samples, cell % across, cell / across);
        let cells: Vec<_> = (0..across * down).into_par_iter().with_min_len(across).map(measure).collect();
        let overall = Split::median(cells.iter().flatten().copied()).filter(|split| split.differs_from(0.0));
        let overall = overall.map_or(0.0, |split| split.value);
        let near = |at: usize, len: usize| at.saturating_sub(1)..(at + 2).min(len);
        let local = |cell: usize| {
            let around = near(cell / across, down).flat_map(|y| &cells[y * across..][near(cell % across, across)]);
            let enough = around.clone().flatten().count() * 2 > around.clone().count();
            Split::median(around.flatten().copied()).filter(|_| enough)
        };
        let locals: Vec<_> = (0..cells.len()).map(local).collect();
        // A lens changes the split over much of the frame. A few cells that differ show only their subject.
        let varies = locals.iter().flatten().filter(|split| split.differs_from(overall)).count() * 8 > locals.len();
        locals.into_iter().map(|split| split.filter(|_| varies).map_or(overall, |split| split.value)).collect()
    }

    /// Holds each green against the four of the other kind around it, which cancels any slope of the light. An upper
    /// and a lower one go together, or small highlights would tilt the differences one way.
    fn measure<T: Count>(&self, samples: &[T], column: usize, row: usize) -> Option<Split> {
        let Dimensions { width, height, .. } = self.shape;
        let share = |x: usize, y: usize| self.levels.normalise(Levels::slot(1, y, x), samples[y * width + x].into());
        let limits = [0, 1].map(|y| self.clipping.shares[self.filter.plane(self.first_green(y), y)]);
        let (top, left) = (row * self.side, column * self.side + self.first_green(0));
        let rows = (top..(top + self.side).min(height - 2)).step_by(2 * (self.side.pow(2) / 4 / CELL_SITES).max(1));
        let mut sites = Vec::new();
        for y in rows.filter(|&y| y > 0) {
            for x in (left..(left + self.side).min(width - 2)).step_by(2).filter(|&x| x > 0) {
                let square = |x: usize, y: usize| [share(x, y), share(x + 2, y), share(x, y + 2), share(x + 2, y + 2)];
                // The first of these and the last of those are neighbours, each in the middle of the other four.
                let (uppers, lowers) = (square(x, y), square(x - 1, y - 1));
                if uppers.iter().all(|&share| share < limits[0]) && lowers.iter().all(|&share| share < limits[1]) {
                    let blend = |middle: f32, four: [f32; 4]| middle / 2.0 + four.iter().sum::<f32>() / 8.0;
                    let (upper, lower) = (blend(uppers[0], uppers), blend(lowers[3], lowers));
                    sites.push((upper - lower, (upper + lower) / 2.0));
                }
            }
        }
        if sites.len() < FEWEST_SITES {
            return None;
        }
        // An edge along a row or a column would count as a split, so differences far from the usual one are left out.
        let usual = median(sites.iter().map(|site| site.0))?;
        let limit = 4.0 * median(sites.iter().map(|site| (site.0 - usual).abs()))?;
        sites.retain(|site| (site.0 - usual).abs() <= limit);
        let (sum, light) = sites.iter().fold((0.0, 0.0), |sums, site| (sums.0 + site.0, sums.1 + site.1));
        let squares: f32 = sites.iter().map(|site| (site.0 - usual).powi(2)).sum();
        // Neighbouring differences share sites, which makes their sum vary up to 2.3 times as much.
        let split = Split { value: sum / light, error: (2.3 * squares).sqrt() / light };
        let tells = light > 0.0 && split.error < MOST_ERROR && split.value.abs() < MOST_SPLIT;
        tells.then_some(split)
    }

    fn correct<T: Count>(&self, samples: &mut [T], field: &[f32]) {
        let [across, down] = self.grid;
        // The cells on either side of a place, and the weight of the second.
        let between = |at: usize, cells: usize| {
            let place = ((at as f32 + 0.5) / self.side as f32 - 0.5).clamp(0.0, (cells - 1) as f32);
            (place as usize, place.ceil() as usize, place.fract())
        };
        let columns: Vec<_> = (0..self.shape.width).step_by(2).map(|x| between(x, across)).collect();
        let mix = |first: f32, second: f32, weight: f32| first + (second - first) * weight;
        samples.par_chunks_mut(self.shape.width).enumerate().for_each(|(y, row)| {
            let ((above, below, weight), half) = (between(y, down), if y % 2 == 0 { 0.5 } else { -0.5 });
            let split = |x: usize| mix(field[above * across + x], field[below * across + x], weight);
            let gains: Vec<f32> = (0..across).map(|x| (1.0 + half * split(x)).recip()).collect();
            let (first, limits) = (self.first_green(y), self.clipping.limits(self.filter, self.levels, y));
            let (black, limit) = (self.levels.black[Levels::slot(1, y, first)], limits[first]);
            for (site, &(left, right, weight)) in row[first..].iter_mut().step_by(2).zip(&columns) {
                let count: f32 = (*site).into();
                if count < limit {
                    *site = T::nearest((black + (count - black) * mix(gains[left], gains[right], weight)).min(limit));
                }
            }
        });
    }
}
