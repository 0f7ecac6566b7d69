//! What an update is multiplied by before Muon makes it orthogonal.
//!
//! A map's mean is thousands of times its finest detail, and so is its part in a gradient. Muon alone cannot see past
//! that. So each matrix's columns are multiplied by the inverse root of their covariance in some gradients.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

/// The gradients in one measurement.
pub const SAMPLES: u64 = 64;
/// Columns are whitened this many at a time, which is 64 channels of a 3x3 convolution.
const BLOCK: usize = 576;
/// Added to every variance, as a share of the matrix's mean one.
const DAMPING: f64 = 1e-4;
/// A matrix is left as it is if the gradients hold fewer rows of it than this for each column of a block.
const FEWEST_ROWS: usize = 2;

/// The last step, up to this one, that begins with a measurement. The covariances change ever more slowly.
pub fn last_measured(step: u64) -> Option<u64> {
    [step / 16_384 * 16_384, 4096, 1024, 256].into_iter().find(|early| (1..=step).contains(early))
}

/// How a matrix's columns are divided.
pub fn blocks(columns: usize) -> impl Iterator<Item = Range<usize>> {
    (0..columns).step_by(BLOCK).map(move |first| first..columns.min(first + BLOCK))
}

/// For each matrix that learns, a square factor for each of its [`blocks`].
pub type Whitening = Vec<Vec<Array2<f32>>>;

/// The sums of a measurement.
pub struct Covariances(Vec<Sums>);

struct Sums {
    parameters: Range<usize>,
    rows: usize,
    samples: usize,
    blocks: Vec<(Range<usize>, Array2<f64>)>,
}

impl Covariances {
    /// Each matrix is given as its parameters and its rows.
    pub fn new(matrices: &[(Range<usize>, usize)]) -> Self {
        let sums = |(parameters, rows): &(Range<usize>, usize)| {
            let zeros = |block: Range<usize>| (block.clone(), Array2::zeros([block.len(); 2]));
            let blocks = blocks(parameters.len() / rows).map(zeros).collect();
            Sums { parameters: parameters.clone(), rows: *rows, samples: 0, blocks }
        };
        Self(matrices.iter().map(sums).collect())
    }

    /// Every gradient counts the same, whatever its size. One that is zero or not finite is passed over.
    pub fn add(&mut self, gradient: &[f32]) {
        self.0.par_iter_mut().for_each(|sums| {
            let (values, rows) = (&gradient[sums.parameters.clone()], sums.rows);
            let matrix = ArrayView2::from_shape([rows, values.len() / rows], values).expect("the rows are whole");
            let matrix = matrix.mapv(f64::from);
            let square: f64 = matrix.iter().map(|value| value * value).sum();
            if square.is_normal() {
                sums.samples += 1;
                sums.blocks.par_iter_mut().for_each(|(columns, sum)| {
                    let block = matrix.slice(s![.., columns.clone()]);
                    add_product(sum, square.recip(), block.t(), block);
                });
            }
        });
    }

    pub fn into_whitening(self) -> Whitening {
        let factors = |Sums { parameters, rows, samples, blocks }| {
            let columns = parameters.len() / rows;
            let (mean, enough) = (samples as f64 / columns as f64, samples * rows >= FEWEST_ROWS * BLOCK.min(columns));
            let factor = |(block, sum): (Range<usize>, Array2<f64>)| {
                if enough { inverse_root(sum / mean).mapv(|value| value as f32) } else { Array2::eye(block.len()) }
            };
            blocks.into_par_iter().map(factor).collect()
        };
        self.0.into_par_iter().map(factors).collect()
    }
}

/// Of a covariance plus [`DAMPING`], by a Newton-Schulz iteration whose every step is scaled to the range that is left.
fn inverse_root(covariance: Array2<f64>) -> Array2<f64> {
    let (one, bound) = (Array2::eye(covariance.nrows()), covariance.diag().sum() + DAMPING);
    // `rest` is the covariance times the root squared. The roots of its eigenvalues lie between `least` and 1.
    let (mut rest, mut root) = ((covariance + &one * DAMPING) / bound, &one / bound.sqrt());
    let mut least = (DAMPING / bound).sqrt();
    while least < 0.99 {
        let gain = (3.0 / (1.0 + least + least * least)).sqrt();
        let (constant, linear) = (1.5 * gain, -0.5 * gain.powi(3));
        let step = &one * constant + &rest * linear;
        (root, rest) = (product(&root, &step), product(&product(&step, &rest), &step));
        least *= constant + linear * least * least;
    }
    root
}

fn product(left: &Array2<f64>, right: &Array2<f64>) -> Array2<f64> {
    let mut sum = Array2::zeros([left.nrows(), right.ncols()]);
    add_product(&mut sum, 1.0, left.view(), right.view());
    sum
}

/// In tiles, since ndarray hands larger products to four threads of its own, for which all of ours would queue.
fn add_product(sum: &mut Array2<f64>, factor: f64, left: ArrayView2<f64>, right: ArrayView2<f64>) {
    const SIDE: usize = 96;
    const DEPTH: usize = 64;
    for (left, right) in left.axis_chunks_iter(Axis(1), DEPTH).zip(right.axis_chunks_iter(Axis(0), DEPTH)) {
        for (mut sums, left) in sum.axis_chunks_iter_mut(Axis(0), SIDE).zip(left.axis_chunks_iter(Axis(0), SIDE)) {
            for (mut sum, right) in sums.axis_chunks_iter_mut(Axis(1), SIDE).zip(right.axis_chunks_iter(Axis(1), SIDE))
            {
                general_mat_mul(factor, &left, &right, 1.0, &mut sum);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn covariances_are_measured_at_ever_longer_intervals() {
        let due: Vec<u64> = (0..50_000).filter(|&step| last_measured(step) == Some(step)).collect();
        assert_eq!(due, [256, 1024, 4096, 16_384, 32_768, 49_152]);
        assert_eq!([255, 1023, 16_383, 40_000].map(last_measured), [None, Some(256), Some(4096), Some(32_768)]);
    }

    #[test]
    fn whitened_gradients_have_the_same_variance_in_every_direction_that_they_take() {
        let (mut rng, mut covariances) = (StdRng::seed_from_u64(1), Covariances::new(&[(2..42, 8)]));
        // Four columns share most of their value, and the fifth is always zero.
        let mut row = || {
            let shared: f32 = rng.random_range(-8.0..8.0);
            [1.0, 1.0, 1.0, 1.0, 0.0].map(|used| used * (shared + rng.random_range(-1.0..1.0)))
        };
        let mut gradient = || (0..8).flat_map(|_| row()).collect::<Vec<f32>>();
        (0..500).for_each(|_| covariances.add(&[vec![f32::NAN; 2], gradient()].concat()));
        covariances.add(&[f32::INFINITY; 42]);
        let factor = &covariances.into_whitening()[0][0];
        assert!((factor[[4, 4]] - 100.0).abs() < 1.5, "{factor}");

        let fresh = Array2::from_shape_vec([4000, 5], (0..500).flat_map(|_| gradient()).collect()).unwrap().dot(factor);
        let covariance = fresh.t().dot(&fresh);
        for ((row, column), value) in (&covariance / covariance[[0, 0]]).indexed_iter() {
            assert!((value - f32::from(row == column && row < 4)).abs() < 0.12, "{covariance}");
        }
    }

    #[test]
    fn a_product_in_tiles_is_the_whole_one() {
        let matrix = |shape| Array2::from_shape_fn(shape, |(row, column)| ((row * 7 + column * 3) % 11) as f64);
        let (left, right) = (matrix((100, 130)), matrix((130, 200)));
        assert_eq!(product(&left, &right), left.dot(&right));
    }

    #[test]
    fn a_matrix_with_too_few_rows_to_measure_is_left_as_it_is() {
        let mut covariances = Covariances::new(&[(0..600, 1)]);
        covariances.add(&[1.0; 600]);
        assert_eq!(covariances.into_whitening(), [[Array2::<f32>::eye(576), Array2::eye(24)]]);
    }
}
