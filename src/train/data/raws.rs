//! From a raw, or a pair of them, to pictures.

use std::path::Path;

use super::pairs::exposure_ratio;
use super::pattern::Pattern;
use super::picture_set::{Colours, Picture, encode};
use super::regions::regions;
use crate::raw::{Photo, Sensor};
use crate::{Cpu, Denoiser, NetKind, Region, Request};

type Pixels = Vec<[f32; 3]>;

/// The whole of it or patches, of `share` pixels in all; or why it gives nothing.
pub fn read_raw(
    path: &Path,
    noisy: Option<&Path>,
    share: usize,
    demosaicer: &Denoiser<Cpu>,
) -> Result<Vec<Picture>, String> {
    let clean = Photo::open(path).map_err(|error| error.to_string())?;
    let noisy = noisy.map(|path| Photo::open(path).map_err(|error| format!("its twin {}: {error}", path.display())));
    let (noisy, sensor, [left, top]) = (noisy.transpose()?, clean.sensor(), clean.first_red());
    if sensor == Sensor::Monochrome {
        return Err("monochrome raws cannot be trained on".into());
    }
    let layout = |photo: &Photo| (photo.width(), photo.height(), photo.sensor(), photo.first_red());
    if noisy.as_ref().is_some_and(|noisy| layout(noisy) != layout(&clean)) {
        return Err("its twin has another size or sensor".into());
    }
    let (to_display, to_rec2020) = clean.colour_matrices();
    let mut parts = Vec::new();
    for region in regions(clean.width().saturating_sub(left), clean.height().saturating_sub(top), share)? {
        let region @ Region { width, height, .. } = Region { x: region.x + left, y: region.y + top, ..region };
        let mut pixels = clean.linear_rgb(region);
        let mut phases = (0..36).map(|choice| Pattern::new(sensor.networks()[0], choice));
        let pattern = phases.find(|pattern| pattern.x_trans() == clean.x_trans_in(region));
        let pattern = pattern.expect("a photo's pattern is Bayer, X-Trans or none");
        if noisy.as_ref().is_some_and(|noisy| noisy.x_trans_in(region) != pattern.x_trans()) {
            return Err("its twin's mosaic begins at another site".into());
        }
        if pattern.kind == NetKind::Bayer {
            let mosaic = pattern.samples(&pixels, width);
            let frame = pattern.frame(&mosaic, [width, height]);
            let done =
                frame.and_then(|frame| demosaicer.denoise_into(&frame, &Request::new(), pixels.as_flattened_mut()));
            done.map_err(|error| error.to_string())?;
        }
        parts.push((pixels, noisy.as_ref().map(|noisy| noisy.linear_rgb(region)), width, pattern));
    }
    let gain = exposure_ratio(parts.iter().flat_map(|(clean, noisy, ..)| clean.iter().zip(noisy.iter().flatten())))?;
    let picture = |(mut clean, mut noisy, width, pattern): (Pixels, Option<Pixels>, usize, Pattern)| {
        // Both clip where the brighter one does. Otherwise a network would learn to darken the highlights between.
        let white = gain.min(1.0);
        clean.as_flattened_mut().iter_mut().for_each(|value| *value = (*value * gain).min(white));
        noisy.iter_mut().flatten().flatten().for_each(|value| *value = value.min(white));
        let colours = Colours::Camera { pattern, to_display, to_rec2020 };
        Picture { noisy: noisy.map(|noisy| encode(&noisy)), ..Picture::new(encode(&clean), width, colours) }
    };
    Ok(parts.into_iter().map(picture).collect())
}
