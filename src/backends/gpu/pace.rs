//! [`Pace`]: submissions short enough for the desktop that shares the GPU. Windows resets a GPU that one holds for 2 s.

use std::ops::Range;
use std::time::Duration;

/// How fast each step was measured to be, and how long a submission may take.
pub(super) struct Pace {
    limit_seconds: f64,
    /// Each step's, for one cell of the network's input.
    seconds_per_cell: Vec<f64>,
}

impl Pace {
    pub fn new(limit: Duration, seconds_per_cell: Vec<f64>) -> Self {
        Self { limit_seconds: limit.as_secs_f64(), seconds_per_cell }
    }

    fn seconds(&self, step: usize, [height, width]: [usize; 2]) -> f64 {
        self.seconds_per_cell[step] * (height * width) as f64
    }

    /// A step is one launch, which only a smaller tile can shorten.
    pub fn longest_side_cells(&self) -> usize {
        (self.limit_seconds / self.seconds_per_cell.iter().copied().fold(0.0, f64::max)).sqrt() as usize
    }

    /// How many launches of a step fit a submission, and at least one.
    pub fn repeats(&self, step: usize, sides: [usize; 2]) -> u32 {
        ((self.limit_seconds / self.seconds(step, sides)) as u32).max(1)
    }

    /// The fewest runs of these steps that each fit a submission. A step that is too long goes alone.
    pub fn split(&self, steps: Range<usize>, sides: [usize; 2]) -> Vec<Range<usize>> {
        let (mut runs, mut seconds) = (Vec::<Range<usize>>::new(), 0.0);
        for step in steps {
            seconds += self.seconds(step, sides);
            match runs.last_mut() {
                Some(run) if seconds <= self.limit_seconds => run.end += 1,
                _ => {
                    runs.push(step..step + 1);
                    seconds = self.seconds(step, sides);
                }
            }
        }
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_share_a_submission_as_far_as_they_fit_and_the_longest_bounds_the_tile() {
        let milliseconds_at_1000 = [30.0, 60.0, 20.0, 390.0, 10.0, 10.0];
        let pace = Pace::new(Duration::from_millis(100), milliseconds_at_1000.map(|ms| ms * 1e-9).into());
        assert_eq!(pace.split(0..6, [1000, 1000]), [0..2, 2..3, 3..4, 4..6]);
        assert_eq!(pace.split(1..5, [1000, 240]), [1..3, 3..5]);
        assert_eq!(pace.split(0..6, [400, 400]).len(), 1);
        assert_eq!(pace.longest_side_cells(), 506);
        assert_eq!([0, 3].map(|step| pace.repeats(step, [1000, 1000])), [3, 1]);
    }
}
