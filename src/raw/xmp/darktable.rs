//! darktable's own properties: its colour labels, and its history of edits.

use super::{
    packet::{Element, Key, Packet},
    properties::XMP,
};

const DARKTABLE: &str = "http://darktable.sf.net/";

const LABELS: Key = (DARKTABLE, "colorlabels");
const HISTORY: Key = (DARKTABLE, "history");
const HISTORY_END: Key = (DARKTABLE, "history_end");
const MASKS: Key = (DARKTABLE, "masks_history");

/// Its labels by number, under Lightroom's names.
const COLOURS: [&str; 5] = ["Red", "Yellow", "Green", "Blue", "Purple"];

/// Whether a property belongs to the edits, or to the library that holds the source.
pub fn is_edit(key: Key) -> bool {
    key.0 == DARKTABLE && ![LABELS.1, "notes", "version_name"].contains(&key.1)
}

/// Says the first of its labels as other editors do, which have room for one.
pub fn share_label(packet: &mut Packet) {
    let colour = |label: &Element| COLOURS.get(label.text.trim().parse::<usize>().ok()?);
    let first = packet.get(LABELS).and_then(|labels| labels.items().iter().find_map(colour));
    if let (Some(colour), None) = (first, packet.get((XMP, "Label"))) {
        packet.set("xmp", (XMP, "Label"), colour);
    }
}

/// Makes the history apply to a result, which has other levels and margins, and perhaps no mosaic.
pub fn fit_history(packet: &mut Packet, is_mosaic: bool) {
    // The other `history_*` are hashes of the old history, or a history in a form that darktable no longer writes.
    let is_stale = |name: &str| name.starts_with("history_") || name.ends_with("_timestamp");
    packet.retain(|key| key.0 != DARKTABLE || key == HISTORY_END || !is_stale(key.1));

    let mut dropped = Vec::new();
    let mut position = 0..;
    edit_items(packet, HISTORY, |step| {
        let number = position.next().map(|position| whole(step, "num").unwrap_or(position));
        let operation = step.field((DARKTABLE, "operation")).map_or("", |name| name.trim());
        let is_dropped = operation == "rawprepare" || (operation == "demosaic" && !is_mosaic);
        dropped.extend(number.filter(|_| is_dropped));
        !is_dropped
    });
    dropped.sort_unstable();
    // Steps are counted without gaps, and each set of masks names the step that stored it.
    let closed = |number: usize| number.saturating_sub(dropped.partition_point(|&gone| gone < number)).to_string();
    for (array, field) in [(HISTORY, "num"), (MASKS, "mask_num")] {
        edit_items(packet, array, |item| {
            let Some(number) = whole(item, field) else { return true };
            item.field((DARKTABLE, field)).into_iter().for_each(|text| *text = closed(number));
            dropped.binary_search(&number).is_err()
        });
    }
    if let Some(end) = packet.text(HISTORY_END).and_then(|end| end.parse().ok()) {
        packet.set("darktable", HISTORY_END, &closed(end));
    }
}

fn whole(item: &mut Element, field: &str) -> Option<usize> {
    item.field((DARKTABLE, field))?.trim().parse().ok()
}

/// Keeps the items of an array for which `edit` gives true.
fn edit_items(packet: &mut Packet, array: Key, edit: impl FnMut(&mut Element) -> bool) {
    if let Some(array) = packet.get_mut(array).and_then(|property| property.children.first_mut()) {
        array.children.retain_mut(edit);
    }
}
