//! What the Python and C bindings share: a model chosen by words, pictures described at run time, errors of a few
//! kinds, and the guard at the boundary.

mod error;
mod guard;
mod model;
mod picture;

pub use error::{Error, Kind, Result};
pub use guard::guard;
pub use model::{Choices, Model};
pub use picture::{Pattern, Picture};
