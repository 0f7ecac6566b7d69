//! A compact DNG is small, and shows the same picture in every reader.

use rawburn::raw::{Format, Settings};

use super::fixtures::{
    Picture, RENDERED, Scratch, assert_near, chart, denoised,
    dng::{Dng, LINEAR, MONOCHROME, X_TRANS},
    grey, noisy, programs, python, real_raws, tiff,
};

#[test]
fn it_takes_at_most_three_fifths_and_keeps_every_sample_within_a_step() {
    let scratch = Scratch::new();
    let light = |x, y| noisy(chart(x, y).map(|light| light * (x as f32 / 150.0).powi(3)), 3000.0, x, y);
    let drawn = |pattern| Dng { width: 300, height: 270, light: &light, pattern, ..Dng::default() }.bytes();
    let mut cases = vec![(drawn("RGGB"), 1.0), (drawn(MONOCHROME), 1.0), (drawn(X_TRANS), 0.0), (drawn(LINEAR), 0.0)];
    cases.extend(real_raws().into_iter().map(|path| (std::fs::read(path).unwrap(), 0.0)));
    let (mut paths, mut results) = (Vec::new(), Vec::new());
    for (index, (file, strength)) in cases.into_iter().enumerate() {
        let result = denoised(&file, Settings::new().strength(strength).compact(true));
        let usual = denoised(&file, Settings::new().strength(strength));
        for format in [Format::CfaDng, Format::Dng].into_iter().skip(usize::from(index == 3)) {
            let small = scratch.save(&result, &format!("{index}-{format:?}.dng"), format);
            let sizes = [&small, &scratch.save(&usual, "usual.dng", format)].map(|path| path.metadata().unwrap().len());
            assert!(sizes[0] * 5 <= sizes[1] * 3, "file {index}, {format:?}: {sizes:?}");
            paths.push(small);
        }
        results.push((paths.len() - 1, result));
    }
    let Some(codes) = python::adobe(&paths) else { return };
    for (index, result) in results {
        let table = tiff::find(&std::fs::read(&paths[index]).unwrap(), 50712).unwrap();
        let (table, black, white) = (table.as_chunks().0, f32::from(result.black()), result.white());
        let root = |count: u16| {
            let light = (f32::from(count) - black) / (f32::from(white) - black);
            light.abs().sqrt().copysign(light)
        };
        let is_near = |(&ours, &code): (&u16, &f32)| {
            let theirs = u16::from_le_bytes(table[code as usize]);
            (root(ours) - root(theirs)).abs() < 1.0 / 425.0 && (ours >= white) == (theirs >= white)
        };
        let is_whole = table.len() <= 4096 && codes[index].len() >= result.samples().len();
        assert!(is_whole && result.samples().iter().zip(&codes[index]).all(is_near), "{:?}", paths[index]);
    }
}

#[test]
fn other_readers_render_it_as_they_do_the_usual_result() {
    let scratch = Scratch::new();
    // Deep shadows show a wrong black, and the chart a table that is not applied. The noise below them
    // brings the file over the 100 kB that RawTherapee asks of a raw.
    let light = |x, y| {
        if y < 96 {
            chart(x / 2, y * 2 / 3)
        } else if y < 144 {
            grey(0.004)
        } else {
            noisy(grey(0.3), 100.0, x, y)
        }
    };
    let file = Dng { width: 576, height: 400, light: &light, ..Dng::default() }.bytes();
    for format in [Format::Dng, Format::CfaDng] {
        let [usual, compact] = [false, true].map(|compact| {
            let result = denoised(&file, Settings::new().strength(0.0).compact(compact));
            scratch.save(&result, &format!("{compact}.dng"), format)
        });
        for (name, reader) in [
            ("LibRaw", programs::libraw as fn(&_) -> _),
            ("darktable", programs::darktable),
            ("RawTherapee", programs::rawtherapee),
        ] {
            let Some((usual, compact)): Option<(Picture, Picture)> = reader(&usual).zip(reader(&compact)) else {
                continue;
            };
            for (x, y) in [(24, 16), (88, 16), (152, 16), (24, 64), (88, 64), (152, 64), (88, 112)] {
                let [ours, theirs] = [&compact, &usual].map(|picture| picture.mean(x..x + 8, y..y + 8));
                assert_near(
                    ours,
                    theirs,
                    RENDERED * if y > 96 { 3.0 } else { 1.0 },
                    &format!("{name}, {format:?} at {x},{y}"),
                );
            }
        }
    }
}
