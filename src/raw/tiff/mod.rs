//! TIFF directories, the container of DNG and of most makers' formats.
//!
//! rawler has a TIFF reader too, but it allocates whatever a count claims, follows loops, and does not know
//! directory pointers of type IFD. This one checks each claim against the file and keeps values byte for byte.

mod byte_order;
mod directory;
mod read;
pub mod tag;
mod value;
mod write;

pub use directory::Directory;
pub use read::{Order, Reader};
pub use value::{Value, kind};
pub use write::Writer;
