//! [`Dark`]: a master dark frame, with what decides whether it suits a photo.

use std::fmt;

use super::master::Master;
use crate::raw::{
    error::{Result, setting},
    filter::Filter,
    provenance::{Capture, Fingerprint},
    raster::Dimensions,
    tags::Tags,
    tiff::tag,
};

/// Exposures count as the same within this ratio, which is under a third of a stop.
const SAME_EXPOSURE: f64 = 1.2;

pub struct Dark {
    pub master: Master,
    pub camera: Camera,
    /// The mean of the frames'.
    pub exposure: Exposure,
    /// The digest of each frame's raw data, in order, and one of them all.
    pub sources: Vec<String>,
    pub digest: String,
}

impl Dark {
    /// Refuses a photo that it does not suit. Otherwise gives the share of its glow that the photo has, and notes a
    /// warning in `tags` where their exposures differ.
    pub fn suit(&self, shape: Dimensions, filter: &Filter, tags: &mut Tags, photo: &Fingerprint) -> Result<f32> {
        if self.sources.contains(&photo.data) {
            return Err(setting("it is one of the dark frames"));
        }
        if let Some([own, theirs]) = Camera::new(shape, filter, tags).difference(&self.camera) {
            return Err(setting(format!(
                "the dark frame does not suit it: the photo {own}, and the dark frame {theirs}"
            )));
        }
        let own = Exposure::read(tags);
        let ratios = own.0.iter().zip(self.exposure.0).filter_map(|(own, dark)| Some((*own)? / dark?));
        if ratios.clone().all(|ratio| (SAME_EXPOSURE.recip()..SAME_EXPOSURE).contains(&ratio)) {
            return Ok(1.0);
        }
        tags.lost.push(format!("it was taken at {own} and its dark frame at {}, so some glow may stay", self.exposure));
        Ok(ratios.product::<f64>().min(1.0) as f32)
    }
}

/// What makes two files' sites the same sites.
pub struct Camera {
    name: String,
    serial: Option<String>,
    size: [usize; 2],
    filter: Filter,
}

impl Camera {
    pub fn new(shape: Dimensions, filter: &Filter, tags: &Tags) -> Self {
        let capture = Capture::read(tags);
        let [make, model, serial] = capture.camera();
        let name = model.map(|model| match make {
            Some(make) if !model.contains(make.split(' ').next().unwrap_or(make)) => format!("{make} {model}"),
            _ => model.to_owned(),
        });
        let name = name.or_else(|| tags.root.text(tag::UNIQUE_MODEL)).unwrap_or_default();
        Self { name, serial: serial.map(Into::into), size: [shape.width, shape.height], filter: *filter }
    }

    /// What to say of each, if they differ.
    pub fn difference(&self, other: &Self) -> Option<[String; 2]> {
        let tell = |words: fn(&Self) -> String| Some([words(self), words(other)]);
        let layout = |camera: &Self| (camera.filter.sensor, camera.filter.pattern());
        if !self.name.eq_ignore_ascii_case(&other.name) {
            tell(|camera| format!("is from the camera {:?}", camera.name))
        } else if self.serial.as_ref().zip(other.serial.as_ref()).is_some_and(|(own, other)| own != other) {
            tell(|camera| format!("is from the camera numbered {:?}", camera.serial.as_deref().unwrap_or_default()))
        } else if self.size != other.size {
            tell(|camera| format!("has the size {} x {}", camera.size[0], camera.size[1]))
        } else if layout(self) != layout(other) {
            tell(|Self { filter, .. }| {
                let letters = filter.pattern().into_iter().map(|colour| ['R', 'G', 'B'][usize::from(colour)]);
                if filter.is_mosaic() {
                    format!("has the pattern {}", String::from_iter(letters))
                } else {
                    format!("is {}", filter.sensor)
                }
            })
        } else {
            None
        }
    }
}

/// Seconds and ISO, where they are known. Glow grows with both.
#[derive(Clone, Copy)]
pub struct Exposure([Option<f64>; 2]);

impl Exposure {
    pub fn read(tags: &Tags) -> Self {
        Self(Capture::read(tags).exposure())
    }

    pub fn mean(all: &[Self]) -> Self {
        Self([0, 1].map(|at| Some(all.iter().map(|each| each.0[at]).sum::<Option<f64>>()? / all.len() as f64)))
    }
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds =
            self.0[0].map(|time| if time < 0.3 { format!("1/{:.0} s", time.recip()) } else { format!("{time:.1} s") });
        let parts: Vec<String> = seconds.into_iter().chain(self.0[1].map(|iso| format!("ISO {iso:.0}"))).collect();
        f.write_str(&parts.join(", "))
    }
}
