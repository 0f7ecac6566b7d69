//! What a result came from and how it was made. None of it needs a pixel to be decoded.

mod capture;
mod identity;
mod raw_data;
mod record;
mod stored;

pub use capture::Capture;
pub use identity::{Fingerprint, Identity};
pub use raw_data::{RawData, ends_in_zeros, total_bytes};
pub use record::{Look, Record, weights_digest};
pub use stored::{Origin, Stored, StoredResult};
