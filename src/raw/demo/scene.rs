//! A drawn dusk with what denoisers find hard: smooth gradients, fine lines, small lights and flat colours.

use std::f32::consts::TAU;

pub const WIDTH: usize = 768;
pub const HEIGHT: usize = 512;

const HORIZON: f32 = 330.0;

const PATCHES: [[f32; 3]; 8] = [
    [0.55, 0.06, 0.05],
    [0.70, 0.30, 0.04],
    [0.72, 0.62, 0.06],
    [0.08, 0.38, 0.10],
    [0.04, 0.30, 0.50],
    [0.25, 0.09, 0.42],
    [0.52, 0.31, 0.22],
    [0.45, 0.45, 0.45],
];

/// Linear sRGB, averaged over a pixel and a little of its neighbours, as a lens would.
pub fn pixel(x: usize, y: usize) -> [f32; 3] {
    const TAPS: [f32; 4] = [-0.1, 0.3, 0.7, 1.1];
    let mut sum = [0.0; 3];
    for (across, down) in TAPS.into_iter().flat_map(|across| TAPS.map(|down| (across, down))) {
        sum.iter_mut().zip(point(x as f32 + across, y as f32 + down)).for_each(|(sum, value)| *sum += value / 16.0);
    }
    sum
}

fn mix(from: [f32; 3], to: [f32; 3], share: f32) -> [f32; 3] {
    std::array::from_fn(|colour| from[colour] + (to[colour] - from[colour]) * share.clamp(0.0, 1.0))
}

fn point(x: f32, y: f32) -> [f32; 3] {
    let (column, within) = (((x - 48.0) / 86.0).floor(), (x - 48.0).rem_euclid(86.0));
    if (440.0..492.0).contains(&y) && (0.0..8.0).contains(&column) && within < 70.0 {
        return PATCHES[column as usize];
    }
    if y > HORIZON {
        let ripple = 3.0 * (900.0 / (y - HORIZON + 14.0).sqrt() + (x / 37.0).sin()).sin();
        return mix(land(x + ripple, 2.0 * HORIZON - y), [0.004, 0.012, 0.03], 0.45 + (y - HORIZON) / 400.0);
    }
    land(x, y)
}

fn land(x: f32, y: f32) -> [f32; 3] {
    // A wheel with thin spokes and coloured cabins.
    let (radius, turn) = ((x - 200.0).hypot(y - 190.0), (y - 190.0).atan2(x - 200.0) / TAU * 16.0);
    let from_spoke = (turn - turn.round()) / 16.0 * TAU * radius;
    if from_spoke.hypot(radius - 122.0) < 9.0 {
        return PATCHES[turn.round().rem_euclid(8.0) as usize];
    }
    if radius < 120.0 && from_spoke.abs() < 0.9 || [8.0, 70.0, 112.0].iter().any(|ring| (radius - ring).abs() < 1.2) {
        return [0.6, 0.58, 0.52];
    }
    if y > 190.0 && ((x - 200.0).abs() - (y - 190.0) * 0.35).abs() < 3.0 {
        return [0.02, 0.02, 0.025];
    }
    // Towers with some windows lit.
    let tower = (x / 48.0).floor();
    if x > 384.0 && x % 48.0 < 42.0 && y > 205.0 + 65.0 * (tower * 2.4).sin() {
        let is_window = (3.0..7.0).contains(&(x % 8.0)) && x % 48.0 < 40.0 && y % 12.0 > 6.0;
        let is_lit = ((x / 8.0).floor() * 12.9 + (y / 12.0).floor().powi(2) * 7.3).sin() > 0.1;
        return if is_window && is_lit {
            [0.8, 0.56, 0.18]
        } else {
            mix([0.015, 0.018, 0.03], [0.05; 3], tower % 3.0 / 2.0)
        };
    }
    if y > 285.0 + 16.0 * (x / 70.0).sin() + 5.0 * (x / 17.0).sin() {
        return [0.018, 0.045, 0.035];
    }
    if (x - 620.0).hypot(y - 70.0) < 30.0 && (x - 633.0).hypot(y - 62.0) > 27.0 {
        return [0.9, 0.87, 0.72];
    }
    mix([0.012, 0.035, 0.16], [0.62, 0.22, 0.10], (y / HORIZON).powi(3))
}
