//! Which photos are wanted, going by their headers and sidecars.

use std::path::{Path, PathBuf};

use crate::raw::{
    error::{Result, setting},
    header::Header,
    xmp::Sidecars,
};

const MOST_STARS: u8 = 5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Criteria {
    pub min_iso: Option<u32>,
    pub min_rating: Option<u8>,
}

pub enum Choice {
    /// Perhaps with a warning.
    Wanted(Option<String>),
    /// With the reason.
    PassedOver(String),
}

impl Criteria {
    pub fn check(self) -> Result<()> {
        match self.min_rating {
            Some(stars) if stars > MOST_STARS => {
                Err(setting(format!("the least rating is {stars}; it runs from 0 to {MOST_STARS}")))
            }
            _ => Ok(()),
        }
    }

    /// A photo is passed over only on evidence. One whose rating cannot be told is an error.
    pub fn choose(self, source: &Path, sidecars: &[PathBuf]) -> Result<Choice> {
        if self.min_iso.is_none() && self.min_rating.is_none() {
            return Ok(Choice::Wanted(None));
        }
        let header = Header::read(source)?;
        // Perhaps it is no raw at all, which its decoder must be left to say.
        if !header.is_recognised && sidecars.is_empty() {
            return Ok(Choice::Wanted(Some("its header gives no ISO or rating, so it is taken".into())));
        }
        if let Some((iso, least)) = header.iso().zip(self.min_iso).filter(|&(iso, least)| iso < least as usize) {
            return Ok(Choice::PassedOver(format!("ISO {iso} is under {least}")));
        }
        if let Some(least) = self.min_rating {
            let stars = Sidecars::read(source, sidecars).rating(&header.tags);
            let stars = stars.map_err(|cause| setting(format!("its rating is not known: {cause}")))?;
            if stars < least.into() {
                return Ok(Choice::PassedOver(match stars {
                    0.0 => "it has no rating".into(),
                    ..0.0 => "it is rejected".into(),
                    _ => format!("its rating, {stars}, is under {least}"),
                }));
            }
        }
        let lacks_iso = self.min_iso.is_some_and(|least| least > 0) && header.iso().is_none();
        Ok(Choice::Wanted(lacks_iso.then(|| "its header gives no ISO, so it is taken".into())))
    }
}
