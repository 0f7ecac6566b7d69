//! Canon's CRW container. rawler decodes its picture but reads none of its shooting data, and trusts its sizes.

use std::collections::HashMap;

use crate::raw::{
    error::{Result, damaged},
    memory,
    source::Source,
    tags::Tags,
    tiff::{Directory, Order, Value, kind, tag},
};

const OWNER: u16 = 0x0810;
const FOCAL_LENGTH: u16 = 0x1029;
const SHOT: u16 = 0x102a;
const SETTINGS: u16 = 0x102d;
const SENSOR: u16 = 0x1031;
const TIME: u16 = 0x180e;
const IMAGE: u16 = 0x1810;

/// Cameras write about fifty records.
const MAX_RECORDS: usize = 1000;

/// The part of a record that is read; those named above are shorter, or hold what is needed at the front.
const RECORD_BYTES: u64 = 128;

/// One code can end a whole block of 64 samples.
const MOST_SAMPLES_A_BYTE: u64 = 256;

pub fn tags(source: &Source) -> Result<Tags> {
    let records = records(source)?;
    let number = |record, index: usize, size: usize| {
        Some(Order::Little.number(records.get(&record)?.get(index * size..(index + 1) * size)?))
    };
    let short = |record, index| number(record, index, 2).map(|value| f64::from(value as i16));
    if let (Some(width), Some(height)) = (number(SENSOR, 1, 2), number(SENSOR, 2, 2)) {
        memory::check_size(width as usize, height as usize)?;
        source.check(0, u64::from(width * height) / MOST_SAMPLES_A_BYTE)?;
    }

    let mut tags = Tags::default();
    let degrees = number(IMAGE, 3, 4).map_or(0, |degrees| (degrees as i32).rem_euclid(360));
    tags.root.set_short(tag::ORIENTATION, [1, 6, 3, 8][degrees as usize / 90]);
    if let Some(seconds) = number(TIME, 0, 4) {
        tags.exif.set(tag::DATE_TIME_ORIGINAL, Value::text(date_time(seconds)));
    }
    let owner = records.get(&OWNER).and_then(|text| text.split(|&byte| byte == 0).next());
    owner.into_iter().filter(|name| !name.is_empty()).for_each(|name| tags.exif.set(tag::OWNER, Value::text(name)));
    // Canon counts exposure in 32nds of a stop. Some cameras record only what they aimed for, in fields 4 and 5.
    let stops = |index| short(SHOT, index).filter(|&value| value != 0.0).map(|value| value / 32.0);
    let focal_units = short(SETTINGS, 25).filter(|&units| units > 0.0).unwrap_or(1.0);
    for (tag, value) in [
        (tag::F_NUMBER, stops(21).or(stops(4)).map(|stops| (stops / 2.0).exp2())),
        (tag::EXPOSURE_TIME, stops(22).or(stops(5)).map(|stops| (-stops).exp2())),
        (tag::FOCAL_LENGTH, short(FOCAL_LENGTH, 1).map(|length| length / focal_units)),
    ] {
        let value = value.filter(|value| (1e-6..1e6).contains(value));
        value.into_iter().for_each(|value| tags.exif.set(tag, Value::fractions(kind::RATIONAL, [value])));
    }
    if let Some(base) = stops(2) {
        tags.exif.set_short(tag::ISO, (100.0 * (base + stops(1).unwrap_or(0.0) - 5.0).exp2()).round() as u16);
    }
    // The edges of the default crop: left, top, right and bottom, all inside it.
    if let [Some(left), Some(top), Some(right), Some(bottom)] = [5, 6, 7, 8].map(|index| number(SENSOR, index, 2))
        && left < right
        && top < bottom
    {
        tags.raw.set(tag::DEFAULT_CROP_ORIGIN, Value::longs([left, top].map(|edge| edge as usize)));
        tags.raw.set(tag::DEFAULT_CROP_SIZE, Value::longs([right - left, bottom - top].map(|span| span as usize + 1)));
    }
    let positive = |index| short(SETTINGS, index).filter(|&value| value > 0.0);
    if let (Some(longest), Some(shortest)) = (positive(23), positive(24)) {
        describe_lens(&mut tags.exif, [shortest, longest].map(|length| length / focal_units));
    }
    if let Some(widest) = positive(26) {
        tags.exif.set(tag::MAX_APERTURE, Value::fractions(kind::RATIONAL, [widest / 32.0]));
    }
    Ok(tags)
}

/// A lens that is known by its shortest and longest focal lengths alone, which also serve as its name.
fn describe_lens(exif: &mut Directory, lengths: [f64; 2]) {
    let mut range = Value::fractions(kind::RATIONAL, lengths);
    // Its two apertures are 0/0, for unknown.
    range.bytes.extend([0; 16]);
    exif.set(tag::LENS_RANGE, range);
    let [shortest, longest] = lengths.map(|length| format!("{length:.1}"));
    let name = if shortest == longest { format!("{shortest} mm") } else { format!("{shortest}-{longest} mm") };
    exif.set(tag::LENS_MODEL, Value::text(name));
}

/// The front of every record, by type. A heap ends with the offset of its table, and may hold further heaps.
fn records(source: &Source) -> Result<HashMap<u16, Vec<u8>>> {
    let number = |bytes: &[u8]| u64::from(Order::Little.number(bytes));
    let broken = || damaged("its table of contents is broken or cut off");
    let (mut heaps, mut records, mut seen) = (vec![(number(&source.array::<4>(2)?), source.len())], HashMap::new(), 0);
    while let Some((start, end)) = heaps.pop() {
        let table = start + number(&source.array::<4>(end.saturating_sub(4))?);
        let count = number(&source.array::<2>(table).map_err(|_| broken())?);
        seen += count as usize;
        if seen > MAX_RECORDS || table + 2 + count * 10 > end {
            return Err(broken());
        }
        for entry in source.read(table + 2, count * 10)?.chunks(10) {
            let (code, len, offset) = (number(&entry[..2]) as u16, number(&entry[2..6]), start + number(&entry[6..]));
            if code & 0x4000 != 0 {
                records.insert(code & 0x3fff, entry[2..].to_vec());
            } else if offset + len > end {
                return Err(broken());
            } else if matches!(code & 0x3800, 0x2800 | 0x3000) {
                heaps.push((offset, offset + len));
            } else {
                records.insert(code, source.read(offset, len.min(RECORD_BYTES))?);
            }
        }
    }
    Ok(records)
}

/// Seconds from 1970 on the camera's own clock, as EXIF writes a time.
fn date_time(seconds: u32) -> String {
    let (mut days, mut year, mut month) = (seconds / 86_400, 1970_u32, 1);
    loop {
        let leap = year.is_multiple_of(4) && year != 2100;
        let length = [31, 28 + u32::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1];
        if days < length {
            break;
        }
        days -= length;
        (year, month) = if month == 12 { (year + 1, 1) } else { (year, month + 1) };
    }
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{year}:{month:02}:{:02} {hour:02}:{minute:02}:{second:02}", days + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_cross_leap_days() {
        assert_eq!(super::date_time(0), "1970:01:01 00:00:00");
        assert_eq!(super::date_time(1_078_099_199), "2004:02:29 23:59:59");
        assert_eq!(super::date_time(u32::MAX), "2106:02:07 06:28:15");
    }
}
