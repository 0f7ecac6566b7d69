//! Lists of paths, as people and programs save them.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use super::names::folder_of;
use crate::raw::{
    error::{Result, setting},
    text,
};

/// Holds two million long paths.
const MAX_BYTES: u64 = 256_000_000;

/// The paths in a file, or in standard input if that is `-`.
pub fn read(list: &Path) -> Result<Vec<PathBuf>> {
    let refusal = |cause: &dyn std::fmt::Display| setting(format!("cannot use the list {}: {cause}", list.display()));
    let bytes = match list.to_str() {
        Some("-") => text::read(io::stdin(), MAX_BYTES),
        _ => File::open(list).and_then(|file| text::read(file, MAX_BYTES)),
    };
    let bytes = bytes.map_err(|error| refusal(&error))?;
    let ends: &[u8] = if bytes.contains(&0) { b"\0" } else { b"\r\n" };
    if ends == b"\0" && (!bytes.ends_with(b"\0") || bytes.windows(2).any(|pair| pair == b"\0\0")) {
        return Err(refusal(&"it is not text with a path on each line"));
    }
    Ok(bytes.split(|byte| ends.contains(byte)).filter_map(|line| path_in(line, folder_of(list))).collect())
}

/// The first reading of a line that names a file. If none does it is the likeliest, which fails in its turn.
fn path_in(line: &[u8], folder: &Path) -> Option<PathBuf> {
    let (trimmed, literal) = (line.trim_ascii(), to_path(line));
    if trimmed.is_empty() {
        return None;
    } else if literal.exists() {
        return Some(literal);
    }
    // A spreadsheet pads its rows with empty cells.
    let cell = trimmed.iter().rposition(|byte| !b",; \t".contains(byte))?;
    let bare = unquoted(&trimmed[..=cell]);
    let path = match (bare.strip_prefix(b"file://"), bare.strip_prefix(b"~/").zip(std::env::home_dir())) {
        (Some(address), _) => from_address(address),
        (_, Some((below, home))) => home.join(to_path(below)),
        _ => to_path(&bare),
    };
    let cases = |path: PathBuf| {
        let extension = path.extension().unwrap_or_default();
        let others = [extension.to_ascii_uppercase(), extension.to_ascii_lowercase()];
        let [upper, lower] = others.map(|other| path.with_extension(other));
        [path, upper, lower]
    };
    let found = [path.clone(), folder.join(&path)].into_iter().flat_map(cases).find(|path| path.exists());
    if bare.is_empty() { None } else { found.or((!trimmed.starts_with(b"#")).then_some(path)) }
}

/// Without the quotes of Explorer, a spreadsheet or a shell, each of which has its way of holding one more.
fn unquoted(line: &[u8]) -> Vec<u8> {
    let (mut rest, quote, spelt): (_, _, &[u8]) = match line {
        [b'"', inner @ .., b'"'] => (inner, b'"', b"\"\""),
        [b'\'', inner @ .., b'\''] => (inner, b'\'', b"'\\''"),
        _ => return line.into(),
    };
    let mut bare = Vec::new();
    while let [first, after @ ..] = rest {
        let (byte, after) = rest.strip_prefix(spelt).map_or((*first, after), |after| (quote, after));
        bare.push(byte);
        rest = after;
    }
    bare
}

/// What follows `file://`, as file managers copy it.
fn from_address(address: &[u8]) -> PathBuf {
    let mut rest = address.strip_prefix(b"localhost").unwrap_or(address);
    if cfg!(windows) && rest.get(2) == Some(&b':') {
        rest = &rest[1..];
    }
    // An address with a host is a share: `//host/share/name`.
    let is_share = cfg!(windows) && !rest.starts_with(b"/") && rest.get(1) != Some(&b':');
    let mut bytes = if is_share { b"//".to_vec() } else { Vec::new() };
    while let [first, after @ ..] = rest {
        let digits = after.get(..2).filter(|_| *first == b'%');
        let byte = digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        bytes.push(byte.unwrap_or(*first));
        rest = if byte.is_some() { &after[2..] } else { after };
    }
    to_path(&bytes)
}

#[cfg(unix)]
fn to_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
fn to_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
