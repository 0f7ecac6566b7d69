//! [`Trial`]: one contact sheet, to choose a grain and a model by.

mod crops;

use std::path::Path;

use super::{
    Denoised, Photo, Settings,
    error::{Result, setting},
    output::{
        Part, View,
        sheet::{self, Row},
    },
    provenance::Stored,
    statistics::quantile,
};
use crate::{Backend, Denoiser, Region};

/// More pictures than this in a row could not be seen together.
const MOST_COLUMNS: usize = 32;

/// A crop is brightened until its median is this grey, or its highlights are this near to white.
const GREY: f32 = 0.16;
const HIGHLIGHTS: f32 = 0.9;
const MOST_STOPS: f32 = 8.0;

/// A labelled contact sheet of a photo. It has a row each for detail, a shadow and a smooth tone, which it picks itself
/// and brightens; and a column for the original, and for each grain of each model.
///
/// ```no_run
/// use rawburn::raw::{Photo, Trial};
/// use rawburn::{Auto, Denoiser, Net};
///
/// let (photo, denoiser) = (Photo::open("IMG_0001.CR3")?, Denoiser::<Auto>::new(&Net::shipped())?);
/// Trial::new(&photo).grains([0.0, 0.3]).save(&[denoiser], "IMG_0001-trial.png")?;
/// # Ok::<(), rawburn::raw::RawError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trial<'a> {
    photo: &'a Photo,
    grains: Vec<f32>,
    crops: [(&'static str, Region); 3],
}

impl<'a> Trial<'a> {
    /// Picks the crops. The grains are 0, 0.25 and 0.5.
    pub fn new(photo: &'a Photo) -> Self {
        Self { photo, grains: vec![0.0, 0.25, 0.5], crops: crops::pick(photo) }
    }

    /// The [grains](Settings::grain) to show.
    pub fn grains(self, grains: impl IntoIterator<Item = f32>) -> Self {
        Self { grains: grains.into_iter().collect(), ..self }
    }

    /// The name and the [crop](Settings::crop) of each row.
    pub fn crops(&self) -> &[(&'static str, Region)] {
        &self.crops
    }

    /// Whether [`save`](Self::save) may use this name: it is free, or has an empty file or a sheet of this photo.
    pub fn may_take(&self, path: impl AsRef<Path>) -> bool {
        match Stored::read(path.as_ref()) {
            Stored::Absent | Stored::Empty => true,
            Stored::Ours(stored) => {
                stored.record().is_some_and(|its| its.is_of_a_sheet() && its.source.data == self.photo.fingerprint.data)
            }
            _ => false,
        }
    }

    /// Denoises the crops with each model, and writes the sheet as a PNG. The file appears whole or not at all.
    pub fn save<B: Backend>(&self, models: &[Denoiser<B>], path: impl AsRef<Path>) -> Result<()> {
        let (path, columns) = (path.as_ref(), models.len() * self.grains.len());
        if !(1..=MOST_COLUMNS).contains(&columns) {
            let counts = format!("{} models at {} grains", models.len(), self.grains.len());
            return Err(setting(format!("a sheet shows 1 to {MOST_COLUMNS} results of a crop, not {counts}")));
        }
        self.grains.iter().try_for_each(|&grain| Settings::new().grain(grain).check())?;
        if !self.may_take(path) {
            let name = path.display();
            return Err(setting(format!(
                "{name} is not a sheet of this photo, and is never overwritten: choose another name"
            )));
        }
        let mut headings = vec![["original".to_owned(), String::new()]];
        for name in models.iter().map(|model| &model.net().manifest().name) {
            headings.extend(self.grains.iter().map(|grain| [format!("grain {grain}"), name.clone()]));
        }
        let rows: Vec<Row> =
            self.crops.iter().map(|&(name, crop)| self.row(name, crop, models)).collect::<Result<_>>()?;
        let nothing = Region { x: 0, y: 0, width: 0, height: 0 };
        let software = self.photo.record(nothing, models[0].net(), &Settings::new()).to_software();
        Ok(Part::write(path, |file| sheet::write(&headings, &rows, &software, file))?.replace(path)?)
    }

    fn row<B: Backend>(&self, name: &str, crop: Region, models: &[Denoiser<B>]) -> Result<Row> {
        let mut pictures = vec![self.photo.plain(crop)?];
        for mut model in models {
            pictures.extend(self.photo.at_grains(&mut model, crop, &self.grains)?);
        }
        let (stops, Region { x, y, width, height }) = (stops(&pictures[1]), crop);
        Ok(Row { caption: format!("{name}  +{stops} EV  crop {x},{y},{width},{height}"), gain: stops.exp2(), pictures })
    }
}

/// How much to brighten a crop, in half stops. It is never darkened.
fn stops(picture: &Denoised) -> f32 {
    let view = &View::new(picture, picture.shape.whole());
    let pixels = || (0..view.height).flat_map(|y| (0..view.width).map(move |x| view.pixel(x, y)));
    let room = |target: f32, share: f32, light: fn([f32; 3]) -> f32| {
        target / quantile(pixels().map(light), share).unwrap_or(1.0).max(f32::MIN_POSITIVE)
    };
    let gain = room(GREY, 0.5, |[_, green, _]| green).min(room(HIGHLIGHTS, 0.9, |[r, g, b]| r.max(g).max(b)));
    (gain.max(1.0).log2().min(MOST_STOPS) * 2.0).round() / 2.0
}
