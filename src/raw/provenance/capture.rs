//! [`Capture`]: what EXIF says of one release of the shutter.

use crate::raw::{tags::Tags, tiff::tag};

const IMAGE_NUMBER: u16 = 37393;
const SUBSECONDS: u16 = 37521;
const UNIQUE_ID: u16 = 42016;
const BODY_SERIAL: u16 = 42033;
const CAMERA_SERIAL: u16 = 50735;

/// The time comes first, and what tells captures apart comes before the camera's names.
const TEXTS: [u16; 7] =
    [tag::DATE_TIME_ORIGINAL, SUBSECONDS, UNIQUE_ID, BODY_SERIAL, CAMERA_SERIAL, tag::MAKE, tag::MODEL];
const DISTINCTIVE_TEXTS: usize = 5;
const NUMBERS: [u16; 3] = [tag::EXPOSURE_TIME, tag::F_NUMBER, tag::ISO];

/// OpenEXR holds numbers as floats, where EXIF has fractions.
const TOLERANCE: f64 = 1e-4;

#[derive(Clone, Debug, Default)]
pub struct Capture {
    texts: [Option<String>; TEXTS.len()],
    numbers: [Option<f64>; NUMBERS.len()],
    frame: Option<usize>,
}

impl Capture {
    pub fn read(tags: &Tags) -> Self {
        let holder = |tag| if tags.exif.has(tag) { &tags.exif } else { &tags.root };
        Self {
            texts: TEXTS.map(|tag| holder(tag).text(tag).filter(|text| !text.is_empty())),
            numbers: NUMBERS.map(|tag| holder(tag).array(tag).map(|[number]| number)),
            frame: holder(IMAGE_NUMBER).whole(IMAGE_NUMBER),
        }
    }

    /// The time, the frame's numbers and the camera's serial number, as a line each. Stored digests rest on this form.
    pub fn distinctive_lines(&self) -> String {
        let frame = self.frame.map(|frame| frame.to_string());
        let fields = self.texts[..DISTINCTIVE_TEXTS].iter().chain([&frame]);
        fields.flat_map(|field| [field.as_deref().unwrap_or_default(), "\n"]).collect()
    }

    /// The camera's make and model, and its serial number.
    pub fn camera(&self) -> [Option<&str>; 3] {
        let [_, _, _, body, camera, make, model] = self.texts.each_ref().map(Option::as_deref);
        [make, model, body.or(camera)]
    }

    /// The seconds of exposure and the ISO, where they are known.
    pub fn exposure(&self) -> [Option<f64>; 2] {
        let [seconds, _, iso] = self.numbers;
        [seconds, iso].map(|number| number.filter(|&number| number > 0.0))
    }

    /// Whether both give the same time, and nothing else that both give differs.
    pub fn is_same(&self, other: &Self) -> bool {
        self.has_time() && other.has_time() && !self.contradicts(other)
    }

    pub fn contradicts(&self, other: &Self) -> bool {
        let is_far = |(a, b): (f64, f64)| (a - b).abs() > TOLERANCE * a.abs();
        self.texts.iter().zip(&other.texts).any(|(a, b)| a.is_some() && b.is_some() && a != b)
            || self.numbers.iter().zip(other.numbers).any(|(a, b)| a.zip(b).is_some_and(is_far))
            || self.frame.zip(other.frame).is_some_and(|(a, b)| a != b)
    }

    /// A camera whose clock was never set writes blanks, zeros, or the first second of a year.
    fn has_time(&self) -> bool {
        self.texts[0].as_deref().is_some_and(|time| {
            time.bytes().any(|byte| matches!(byte, b'1'..=b'9')) && !time.ends_with("01:01 00:00:00")
        })
    }
}
