//! [`Curve`]: the square-root coding of a compact DNG, which its LinearizationTable undoes.
//!
//! Steps that grow with the square root of the light are even to the eye, and keep one ratio to the photons' noise.

use crate::raw::denoised::Scale;

/// The fewest steps from black to white, and the most. Fewer would show in a smooth sky.
const STEPS: [f32; 2] = [430.0, 4000.0];

/// This many numbers of steps are tried between those, a twentieth of a bit apart.
const CHOICES: u8 = 64;

/// Readers from dcraw's line have room for no longer table.
const MOST_CODES: usize = 4096;

/// The share of its usual size that a file is to take. The rest of 60% is for the error of the estimates.
const SHARE: f64 = 0.59;

pub struct Curve {
    /// The count that each code stands for, rising. Black and white are among them.
    pub table: Vec<u16>,
    /// The nearest code to each count.
    codes: Vec<u16>,
}

impl Curve {
    /// The finest that is small enough. `bytes` gives the file's size with a curve, or its usual size with none.
    pub fn fit(scale: Scale, bytes: impl Fn(Option<&Self>) -> usize) -> Self {
        let (most, [fewest, finest]) = ((bytes(None) as f64 * SHARE) as usize, STEPS);
        let curve = |choice: u8| {
            Self::new(scale, (finest * (fewest / finest).powf(f32::from(choice) / f32::from(CHOICES))).round())
        };
        let is_large =
            |curve: Self| curve.table.len() > MOST_CODES || bytes(Some(&curve)) + size_of_val(&curve.table[..]) > most;
        curve(Vec::from_iter(0..CHOICES).partition_point(|&choice| is_large(curve(choice))) as u8)
    }

    fn new(scale: Scale, steps: f32) -> Self {
        let root = |count: u16| scale.share(count).abs().sqrt();
        let places = -(root(0) * steps).ceil() as i32..=(root(u16::MAX) * steps).ceil() as i32;
        let roots = places.map(|place| place as f32 / steps);
        let mut table: Vec<u16> = roots.map(|root| scale.count(root * root.abs())).collect();
        table.dedup();
        // What is not clipped stays so: nothing under white is rounded up to it.
        let mut code = 0;
        let nearest = |count: u16| {
            let is_nearer =
                |next: u16, own: u16| next <= count || next != scale.white && next - count < count.abs_diff(own);
            while table.get(code + 1).is_some_and(|&next| is_nearer(next, table[code])) {
                code += 1;
            }
            code as u16
        };
        let codes = (0..=u16::MAX).map(nearest).collect();
        Self { table, codes }
    }

    /// Turns counts into codes.
    pub fn encode(&self, samples: &mut [u16]) {
        samples.iter_mut().for_each(|sample| *sample = self.codes[usize::from(*sample)]);
    }
}
