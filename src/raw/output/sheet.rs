//! Lays out a contact sheet: pictures in rows, under headings and captions.

use std::io::{self, Write};

use super::{
    develop::{View, to_8_bits},
    font, viewing,
};
use crate::raw::{
    Denoised, memory,
    tags::Tags,
    tiff::{Value, tag},
};

const GAP: usize = 8;

/// A dark neutral ground, as editors have, so that it does not dazzle beside a shadow.
const GROUND: u8 = 40;
const INK: u8 = 230;

/// A column has room for a heading of this many letters, however small its pictures.
const LEAST_LETTERS: usize = 21;

/// Pictures of one size, which are all brightened by `gain`.
pub struct Row {
    pub caption: String,
    pub gain: f32,
    pub pictures: Vec<Denoised>,
}

struct Canvas {
    pixels: Vec<[u8; 3]>,
    width: usize,
}

impl Canvas {
    /// What does not fit in `room` pixels is left out.
    fn print(&mut self, text: &str, left: usize, top: usize, room: usize) {
        for (index, letter) in text.chars().take(room / font::ADVANCE).enumerate() {
            let corner = top * self.width + left + index * font::ADVANCE;
            font::dots(letter).for_each(|(x, y)| self.pixels[corner + y * self.width + x] = [INK; 3]);
        }
    }

    fn paste(&mut self, view: &View, gain: f32, left: usize, top: usize) {
        for (y, row) in self.pixels.chunks_mut(self.width).skip(top).take(view.height).enumerate() {
            for (x, pixel) in row[left..][..view.width].iter_mut().enumerate() {
                *pixel = view.pixel(x, y).map(|linear| to_8_bits(linear * gain));
            }
        }
    }
}

/// Each column has a heading of two lines. `software` is the file's only tag.
pub fn write(headings: &[[String; 2]], rows: &[Row], software: &str, sink: &mut dyn Write) -> io::Result<()> {
    fn view(picture: &Denoised) -> View<'_> {
        View::new(picture, picture.shape.whole())
    }
    let (first, line) = (view(&rows[0].pictures[0]), font::HEIGHT + GAP);
    let (column, band) = (first.width.max(LEAST_LETTERS * font::ADVANCE) + GAP, GAP + line + first.height + GAP);
    let (width, head) = (GAP + column * headings.len(), GAP + 2 * line);
    let mut canvas =
        Canvas { pixels: memory::zeroed(width * (head + band * rows.len())).map_err(io::Error::other)?, width };
    canvas.pixels.fill([GROUND; 3]);
    for (left, heading) in (GAP..).step_by(column).zip(headings) {
        (GAP..).step_by(line).zip(heading).for_each(|(top, text)| canvas.print(text, left, top, column - GAP));
    }
    for (top, row) in (head + GAP..).step_by(band).zip(rows) {
        canvas.print(&row.caption, GAP, top, width - GAP);
        for (left, picture) in (GAP..).step_by(column).zip(&row.pictures) {
            canvas.paste(&view(picture), row.gain, left, top + line);
        }
    }
    let mut tags = Tags::default();
    tags.root.set(tag::SOFTWARE, Value::text(software));
    viewing::tagged_png(canvas.pixels.as_flattened(), width, tags.to_bytes()?, None, sink)
}
