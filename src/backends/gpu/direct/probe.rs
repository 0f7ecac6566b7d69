//! A test of the fragments' layout, for kernels that no check tile covers.

use cubecl::prelude::*;

use super::blueprint::PLANE;
use super::fragments::{Products, lines_of, multiply, zeros};
use crate::backends::gpu::launch::whole;
use crate::backends::gpu::stream::failure;
use crate::backends::gpu::words::{Quad, Word};

#[cube(launch_unchecked)]
fn product(factors: &[Word], lines: &mut [Quad], #[comptime] emulated: Option<usize>) {
    let (unit, mut sums) = (UNIT_POS as usize, zeros(1usize, emulated));
    let (mut left, mut right) = (Sequence::new(), Sequence::new());
    left.push(factors[2 * unit]);
    right.push(factors[2 * unit + 1]);
    let products = comptime![Products { rows: 1, fragments: 1, row_step: 1, tap_step: 0, upright: true }];
    multiply(&mut sums, &left, &right, products, emulated);
    let made = lines_of(&sums, 0usize, emulated);
    lines[2 * unit] = made.first;
    lines[2 * unit + 1] = made.second;
}

/// Whether the device's own product of two fragments is the emulated one. Their values are small and whole, so both are exact.
pub(in crate::backends::gpu) fn has_known_layout(client: &Client) -> bool {
    let factors: Vec<_> = (0..16 * PLANE).map(|at| half::f16::from_f32((at * at % 61) as f32 - 30.0)).collect();
    let factors = client.create_from_slice(bytemuck::cast_slice(&factors));
    let [own, emulated] = [None, Some(PLANE)].map(|emulated| {
        let (lines, count, dim) = (client.empty(32 * PLANE), CubeCount::Static(1, 1, 1), CubeDim::new_1d(PLANE as u32));
        // SAFETY: each buffer has two words for each unit.
        unsafe { product::launch_unchecked(client, count, dim, whole(&factors, 16), whole(&lines, 16), emulated) };
        client.read_one(lines).map(|bytes| bytemuck::pod_collect_to_vec::<u8, f32>(&bytes)).map_err(failure)
    });
    let holds = own.is_ok() && own == emulated;
    if !holds {
        log::warn!(
            "the direct kernels are left out: {}",
            own.err().map_or("wrong products".into(), |it| it.to_string())
        );
    }
    holds
}
