//! Tells a colour's clipping level from a flat bright wall. Light is noisier the brighter it is, so a brightest area
//! that is smoother than the rest of the photo has been cut off.

use super::{raster::Count, survey::Survey};

/// Levels are compared in steps of this share of the range, which is less than any sensor's shot noise at its top.
pub(super) const BIN: f32 = 1.0 / 1024.0;

/// The fewest sites of one plane that are evidence.
pub(super) const FEWEST_SITES: usize = 12;

/// A sensor may clip anywhere above this share of its stated range, as when 12 bits are declared as 14.
const LOWEST_CLIP: f32 = 0.15;

/// In a picture with no noise to go by, a flat area under this level is taken for a drawn one.
const LOWEST_DRAWN_CLIP: f32 = 0.85;

/// How far from their level clipped sites may lie: where a converter cuts them off, and where each fills up by itself.
const SHARP: f32 = 1.5 * BIN;
const SOFT: f32 = 12.0 * BIN;

/// Noise under this would take ten million electrons a site, which no sensor holds.
const FLAT: f32 = BIN / 4.0;

/// Planes whose levels differ by less than this share clip alike.
const ALIKE: f32 = 0.03;

/// The sites at the top of one plane, where they pile up.
#[derive(Clone, Copy)]
pub(super) struct Plateau {
    /// Their median.
    pub level: f32,
    /// The least of their levels.
    pub foot: f32,
    /// About their standard deviation.
    noise: f32,
}

/// The plateau at which each plane clips, if it does. `coarse` samples have flat bands, which prove nothing alone.
pub(super) fn find<T: Count>(survey: &Survey<T>, neutral: [f32; 3], coarse: bool) -> [Option<Plateau>; 4] {
    let planes = survey.planes();
    let tops: [f32; 4] = std::array::from_fn(|plane| survey.top(plane));
    let piles = |width| std::array::from_fn(|plane| pile(survey, plane, tops[plane], width));
    let noise = survey.noise(tops.map(|top| top - 2.0 * SOFT));
    let is_smooth = |pile: &Plateau| 2.0 * pile.noise < noise;

    // Light that clips every colour leaves one level in all, which is magenta. A white wall leaves the camera's grey.
    let is_even = |weights: [f32; 3], tolerance: f32| {
        let levels = (0..planes).map(|plane| tops[plane] / weights[survey.filter.colour_of_plane(plane)]);
        levels.clone().fold(f32::MAX, f32::min) > levels.fold(0.0, f32::max) * (1.0 - tolerance)
    };
    let (is_level, is_grey) = (is_even([1.0; 3], ALIKE), is_even(neutral, 2.0 * ALIKE));
    let is_whole = |piles: &[Option<Plateau>; 4]| piles[..planes].iter().all(Option::is_some);
    let sharp: [Option<Plateau>; 4] = piles(SHARP);
    if is_level && !is_grey {
        let flat = sharp.map(|pile| pile.filter(|pile| pile.noise < FLAT));
        if is_whole(&flat) && (noise > 0.0 || tops[0] >= LOWEST_DRAWN_CLIP) {
            return flat;
        }
        let soft = piles(SOFT).map(|pile| pile.filter(is_smooth));
        if is_whole(&soft) {
            return soft;
        }
    }
    let is_doubtful = coarse || is_grey && !is_level && tops.iter().all(|&top| top < 1.0 - SHARP);
    let is_clipped =
        |pile: &Plateau| (pile.level - 1.0).abs() < SHARP || !is_doubtful && is_smooth(pile) && pile.noise < FLAT;
    let sure = sharp.map(|pile| pile.filter(is_clipped));
    // A plane with too few clipped sites of its own to tell follows another that ends at the same level.
    let ends_alike = |plane: usize| sure.into_iter().flatten().find(|pile| (tops[plane] - pile.level).abs() < SHARP);
    std::array::from_fn(|plane| sure[plane].or(ends_alike(plane)))
}

/// The sites within `width` of a plane's top, if they lie side by side and far outnumber those just under them.
fn pile<T: Count>(survey: &Survey<T>, plane: usize, top: f32, width: f32) -> Option<Plateau> {
    if top < LOWEST_CLIP {
        return None;
    }
    let (piled, under) = (top - width..=top + width, top - 3.0 * width..top - width);
    let mut pairs = survey.pairs(plane, under.start);
    let under = pairs.iter().filter(|[site, _]| under.contains(site)).count();
    pairs.retain(|[site, _]| piled.contains(site));
    let sites = pairs.len();
    pairs.retain(|[_, next]| piled.contains(next));
    if sites < FEWEST_SITES || sites <= 4 * under || pairs.len() * 5 < sites * 2 {
        return None;
    }
    // Two sites differ by 1.13 deviations on average.
    let noise = pairs.iter().map(|[site, next]| (site - next).abs()).sum::<f32>() / pairs.len() as f32 / 1.13;
    let middle = pairs.len() / 2;
    let level = pairs.select_nth_unstable_by(middle, |a, b| a[0].total_cmp(&b[0])).1[0];
    Some(Plateau { level, foot: top - width, noise })
}
