//! What makers keep in directories of their own, and rawler does not hand out.

use crate::raw::{
    source::Source,
    tags::Tags,
    tiff::{Directory, Order, Reader, tag},
};

/// The farthest into a file that such a directory is looked for.
const MAX_OFFSET: usize = 1 << 28;

/// Whether the camera merged several exposures, which it does after their white balance.
pub fn is_multiple_exposure(make: &str, tags: &Tags) -> Option<bool> {
    // As `Tags` has wrapped it.
    let wrapped = tags.root.get(tag::PRIVATE_DATA)?.bytes.strip_prefix(b"Adobe\0MakN")?;
    let (front, note) = wrapped.split_at_checked(10)?;
    let (order, offset) = (Order::from_mark(&front[4..])?, Order::Big.number(&front[6..]) as usize);
    let own_order = |at: usize| note.get(at..).and_then(Order::from_mark);
    match make {
        "Canon" => Some(directory(order, note, offset, 0)?.get(0x4021)?.numbers().nth(1)? != 0.0),
        // After its name, the note is a TIFF file.
        "Nikon" => {
            let note = Reader::new(&Source::Memory(note.get(10..)?))?.root().ok()?.directory;
            Some(matches!(note.get(0xb0)?.bytes.get(4..8)?, [1, 0, 0, 0] | [0, 0, 0, 1]))
        }
        "Pentax" => {
            let note = if note.starts_with(b"AOC\0") {
                directory(own_order(4).unwrap_or(order), note, offset, 6)?
            } else {
                directory(own_order(8)?, note, 0, 10)?
            };
            // Longer settings have another layout.
            Some(note.get(0x205).filter(|settings| settings.bytes.len() < 25)?.bytes.get(10)? & 1 == 1)
        }
        _ => None,
    }
}

/// The gains of red, green and blue as shot, from the scrambled directory of an ARW.
pub fn sony_gains(source: &Source) -> Option<[f32; 3]> {
    let mut reader = Reader::new(source)?;
    let word = |directory: &Directory, tag| Some(Order::Little.number(directory.get(tag)?.bytes.get(..4)?));
    let mut pointer = Directory::default();
    pointer.set_long(tag::PRIVATE_DATA, word(&reader.root().ok()?.directory, tag::PRIVATE_DATA)? as usize);
    let private = reader.child(&pointer, tag::PRIVATE_DATA).ok()??.directory;
    let (offset, len, key) = (word(&private, 0x7200)?, word(&private, 0x7201)?, word(&private, 0x7221)?);
    let mut bytes = reader.bytes(offset.into(), len.into()).ok()?;
    bytes.iter_mut().zip(sony_keystream(key).flat_map(u32::to_be_bytes)).for_each(|(byte, mask)| *byte ^= mask);
    let levels = directory(Order::Little, &bytes, offset as usize, 0)?;
    let grbg = levels.array(0x7303).map(|[green, red, blue, _]| [red, green, blue]);
    let gains = grbg.or(levels.array(0x7313).map(|[red, green, _, blue]| [red, green, blue]))?;
    Some(gains.map(|gain| gain as f32))
}

/// A lagged Fibonacci sequence of 127 words, filled from four steps of a congruential one.
fn sony_keystream(mut key: u32) -> impl Iterator<Item = u32> {
    let mut words = [0_u32; 127];
    for at in 0..words.len() {
        key = key.wrapping_mul(48_828_125).wrapping_add(1);
        words[at] = match at {
            0..3 => key,
            3 => key << 1 | (words[0] ^ words[2]) >> 31,
            _ => (words[at - 4] ^ words[at - 2]) << 1 | (words[at - 3] ^ words[at - 1]) >> 31,
        };
    }
    (0..127).cycle().map(move |at| {
        words[at] ^= words[(at + 64) % 127];
        words[at]
    })
}

/// The directory that begins `skip` bytes into `bytes`, whose offsets count as if those lay at `offset`.
fn directory(order: Order, bytes: &[u8], offset: usize, skip: usize) -> Option<Directory> {
    if offset > MAX_OFFSET {
        return None;
    }
    let first = (offset + skip) as u32;
    let header = if order == Order::Big { [*b"MM\0*", first.to_be_bytes()] } else { [*b"II*\0", first.to_le_bytes()] };
    let mut file = vec![0; offset + bytes.len()];
    file[offset..].copy_from_slice(bytes);
    file.get_mut(..8)?.copy_from_slice(header.as_flattened());
    Some(Reader::new(&Source::Memory(&file))?.root().ok()?.directory)
}
