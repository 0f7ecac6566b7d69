//! Measuring a device of unknown speed, quickly, and without ever giving it much to do at once.

use std::time::Duration;

use super::{DeviceError, Planes};
use crate::graph::Net;

/// The first side that is timed, and the last. That one keeps a large GPU busy.
const FIRST_SIDE_CELLS: usize = 32;
const LAST_SIDE_CELLS: usize = 512;

/// What each part that `time` measures takes for one cell of the network's input.
///
/// A small tile shows only a device's latency, so its side doubles, up to `most_cells`, until a part takes `enough`.
pub(crate) fn seconds_per_cell(
    net: &Net,
    most_cells: usize,
    enough: Duration,
    mut time: impl FnMut(&Planes) -> Result<Vec<Duration>, DeviceError>,
) -> Result<Vec<f64>, DeviceError> {
    let mut side = FIRST_SIDE_CELLS.max(net.analysis().smallest_side).next_multiple_of(net.grid_cells());
    let mut known = None;
    loop {
        let input = Planes::noise(net.planes(), side, side)?;
        // The first run also pays for new memory, and for what a driver leaves until then.
        let times: Vec<Duration> = match time(&input).and_then(|first| Ok((first, time(&input)?))) {
            Ok((first, second)) => first.into_iter().zip(second).map(|(a, b)| a.min(b)).collect(),
            Err(error @ DeviceError::OutOfMemory { .. }) => return known.ok_or(error),
            Err(error) => return Err(error),
        };
        let speeds = times.iter().map(|time| time.as_secs_f64() / (side * side) as f64).collect();
        side *= 2;
        if side > most_cells.min(LAST_SIDE_CELLS) || times.iter().any(|&time| time >= enough) {
            return Ok(speeds);
        }
        known = Some(speeds);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NetKind, RandomNet};

    #[test]
    fn tiles_grow_until_they_take_long_enough_or_fit_no_more() {
        let net = RandomNet::new(NetKind::Bayer).widths(&[4, 8]).build().unwrap();
        // A microsecond a cell, after a second to warm up.
        let last_side = |most_cells, enough_ms, memory_cells| {
            let mut sides = Vec::new();
            let speeds = seconds_per_cell(&net, most_cells, Duration::from_millis(enough_ms), |input| {
                if input.width > memory_cells {
                    return Err(DeviceError::OutOfMemory { bytes: 1 });
                }
                sides.push(input.width);
                let warming = if sides.len() == 1 { 1_000_000 } else { 0 };
                Ok(vec![Duration::from_micros((warming + input.width * input.height) as u64)])
            });
            assert!((speeds.ok()?[0] / 1e-6 - 1.0).abs() < 1e-9);
            sides.pop()
        };
        assert_eq!(last_side(2048, 10, 2048), Some(128));
        assert_eq!(last_side(2048, 10_000, 2048), Some(512));
        assert_eq!(last_side(100, 10_000, 2048), Some(64));
        assert_eq!(last_side(2048, 10_000, 300), Some(256));
        assert_eq!(last_side(2048, 10_000, 0), None);
    }
}
