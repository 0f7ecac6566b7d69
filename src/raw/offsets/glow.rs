//! [`Glow`]: the smooth part of a dark frame, which is its amplifier's glow and any error in its black level.

use std::ops::Range;

use rayon::prelude::*;

use crate::raw::{
    dng::Levels,
    raster::Dimensions,
    statistics::{deviation, median},
};

/// The least side of a cell, in pixels. The mean of one holds a sixteenth of a site's noise.
const SIDE: usize = 32;

/// A site is hot, or dead, beyond this many standard deviations from its cell. Chance puts one in two million there.
pub const HOT: f32 = 5.0;

/// Cells keep only what they have over this many times the variance that noise alone would give them.
const NOISE_FLOOR: f32 = 2.0;

/// A level for each [slot](Levels::slot) of each cell of a grid.
pub struct Glow {
    shape: Dimensions,
    /// The cells across and down.
    grid: [usize; 2],
    cells: Vec<[f32; 4]>,
    /// The standard deviation of the sites of each cell.
    noises: Vec<f32>,
    /// The level of most of the frame, which `cells` are counted from.
    pub base: [f32; 4],
}

impl Glow {
    /// `least_noise` is the step between two counts.
    pub fn measure(shares: &[f32], shape: Dimensions, least_noise: f32) -> Self {
        let grid @ [across, down] = [shape.width, shape.height].map(|len| (len / SIDE).max(1));
        let span = |cell: usize, cells: usize, len: usize| cell * len / cells..(cell + 1) * len / cells;
        let measure = |cell: usize| {
            let (columns, rows) = (span(cell % across, across, shape.width), span(cell / across, down, shape.height));
            measure_cell(shares, shape, columns, rows, least_noise)
        };
        let (mut cells, noises): (Vec<[f32; 4]>, Vec<f32>) = (0..across * down).into_par_iter().map(measure).unzip();
        let base = std::array::from_fn(|slot| median(cells.iter().map(|cell| cell[slot])).unwrap_or(0.0));
        cells.iter_mut().for_each(|cell| *cell = std::array::from_fn(|slot| cell[slot] - base[slot]));
        let mut glow = Self { shape, grid, cells, noises, base };
        glow.cells = glow.without_noise();
        glow
    }

    /// The standard deviation of a site, over most of the frame.
    fn noise(&self) -> f32 {
        median(self.noises.iter().copied()).unwrap_or(0.0)
    }

    /// The same around one sample.
    pub fn noise_at(&self, y: usize, at: usize) -> f32 {
        let [across, down] = self.grid;
        self.noises[y * down / self.shape.height * across + at * across / self.shape.row_len()]
    }

    /// Shrinks each cell by the share of its surroundings that is noise, so that a frame with no glow adds none.
    fn without_noise(&self) -> Vec<[f32; 4]> {
        let ([across, down], cells) = (self.grid, &self.cells);
        // Banding scatters the cells by more than their sites' noise does, and in one direction.
        let scatter = |step: usize| {
            let middles = step..cells.len().saturating_sub(step);
            let bump = |at: usize, slot: usize| 2.0 * cells[at][slot] - cells[at - step][slot] - cells[at + step][slot];
            deviation(middles.flat_map(|at| (0..3).map(move |slot| bump(at, slot)))).unwrap_or(0.0) / 6_f32.sqrt()
        };
        let error = scatter(1).max(scatter(across)).max(self.noise() * 2.0 / SIDE as f32);
        let near = |at: usize, len: usize, reach: usize| at.saturating_sub(reach)..(at + reach + 1).min(len);
        let around = |cell: usize, reach: usize| {
            near(cell / across, down, reach)
                .flat_map(move |y| near(cell % across, across, reach).map(move |x| y * across + x))
        };
        let mean = |cell: usize, reach: usize, value: &dyn Fn(usize) -> f32| {
            around(cell, reach).map(value).sum::<f32>() / around(cell, reach).count() as f32
        };
        let shrunk = |field: &[[f32; 4]], error: f32| -> Vec<[f32; 4]> {
            let energy = |cell| mean(cell, 1, &|other| field[other].iter().map(|level| level * level / 4.0).sum());
            let gains = (0..field.len()).map(|cell| (1.0 - NOISE_FLOOR * error * error / energy(cell)).max(0.0));
            field.iter().zip(gains).map(|(levels, gain)| levels.map(|level| level * gain)).collect()
        };
        let add = |first: &[[f32; 4]], sign: f32, second: &[[f32; 4]]| -> Vec<[f32; 4]> {
            first.iter().zip(second).map(|(a, b)| std::array::from_fn(|slot| a[slot] + sign * b[slot])).collect()
        };
        // Glow too faint for one cell shows in the mean of 5 x 5, which has a third of the error even at a corner.
        let wide = |cell| std::array::from_fn(|slot| mean(cell, 2, &|other| cells[other][slot]));
        let wide = shrunk(&(0..cells.len()).map(wide).collect::<Vec<_>>(), error / 3.0);
        add(&wide, 1.0, &shrunk(&add(cells, -1.0, &wide), error))
    }

    /// The glow of each sample of a row. Slopes go on past the outer cells, since glow is strongest at an edge.
    pub fn fill(&self, y: usize, row: &mut [f32]) {
        let ([across, down], Dimensions { width, height, channels }) = (self.grid, self.shape);
        let between = |at: usize, len: usize, cells: usize| {
            let place = (at as f32 + 0.5) * (cells as f32 / len as f32) - 0.5;
            let first = (place as usize).min(cells.saturating_sub(2));
            (first, (first + 1).min(cells - 1), place - first as f32)
        };
        let mix = |first: f32, second: f32, weight: f32| first + (second - first) * weight;
        let (above, below, weight) = between(y, height, down);
        let level = |x: usize, slot: usize| {
            self.base[slot] + mix(self.cells[above * across + x][slot], self.cells[below * across + x][slot], weight)
        };
        let levels: Vec<[f32; 4]> = (0..across).map(|x| std::array::from_fn(|slot| level(x, slot))).collect();
        for (x, pixel) in row.chunks_mut(channels).enumerate() {
            let (left, right, weight) = between(x, width, across);
            for (channel, value) in pixel.iter_mut().enumerate() {
                let slot = Levels::slot(channels, y, x * channels + channel);
                *value = mix(levels[left][slot], levels[right][slot], weight);
            }
        }
    }
}

/// The mean of each slot without its hot sites, and the noise of the noisiest.
fn measure_cell(
    shares: &[f32],
    shape: Dimensions,
    columns: Range<usize>,
    rows: Range<usize>,
    least_noise: f32,
) -> ([f32; 4], f32) {
    let (mut slots, mut noisiest) = (<[Vec<f32>; 4]>::default(), least_noise);
    for y in rows {
        for at in columns.start * shape.channels..columns.end * shape.channels {
            slots[Levels::slot(shape.channels, y, at)].push(shares[y * shape.row_len() + at]);
        }
    }
    let levels = slots.map(|sites| {
        let usual = median(sites.iter().copied()).unwrap_or(0.0);
        let noise = deviation(sites.iter().map(|site| site - usual)).unwrap_or(0.0).max(least_noise);
        noisiest = noisiest.max(noise);
        let sound = sites.iter().map(|site| site - usual).filter(|excess| excess.abs() <= HOT * noise);
        usual + sound.clone().sum::<f32>() / sound.count().max(1) as f32
    });
    (levels, noisiest)
}
