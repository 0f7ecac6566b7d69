//! What Windows asks of a path that is written. On other systems these change nothing.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

/// The same path, in the form that may pass 260 characters. The standard library sees to that for its own calls only.
pub fn unlimited(path: &Path) -> PathBuf {
    let absolute = cfg!(windows).then(|| std::path::absolute(path).ok()).flatten();
    absolute.as_deref().and_then(Path::to_str).map_or_else(|| path.into(), |text| verbatim(text).into())
}

fn verbatim(absolute: &str) -> String {
    match absolute.strip_prefix(r"\\") {
        Some(rest) if rest.starts_with(r"?\") || rest.starts_with(r".\") => absolute.into(),
        Some(share) => format!(r"\\?\UNC\{share}"),
        None => format!(r"\\?\{absolute}"),
    }
}

/// Refuses a path where a result would vanish into a device or another file's stream, or could not be opened again.
pub fn check_names(path: &Path) -> io::Result<()> {
    let names = path.components().filter(|part| cfg!(windows) && matches!(part, Component::Normal(_)));
    let cause = names.filter_map(|name| objection(&name.as_os_str().to_string_lossy())).next();
    cause.map_or(Ok(()), |cause| Err(io::Error::new(io::ErrorKind::InvalidFilename, cause)))
}

fn objection(name: &str) -> Option<String> {
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT")).and_then(|number| number.parse::<char>().ok());
    let is_port = port.is_some_and(|digit| "123456789¹²³".contains(digit));
    if is_port || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str()) {
        return Some(format!("Windows keeps the name {stem} for a device"));
    }
    let letter = name.chars().find(|&letter| letter < ' ' || "<>:\"|?*".contains(letter))?;
    Some(format!("Windows allows no {letter:?} in a name"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drives_and_shares_get_their_long_forms_once() {
        for (given, long) in [(r"C:\shoot\a.dng", r"\\?\C:\shoot\a.dng"), (r"\\nas\raw\a", r"\\?\UNC\nas\raw\a")] {
            assert_eq!([verbatim(given), verbatim(long)], [long; 2]);
        }
        assert_eq!(verbatim(r"\\.\D:\a.dng"), r"\\.\D:\a.dng");
    }

    #[test]
    fn names_of_devices_and_streams_are_refused_and_their_lookalikes_are_not() {
        for name in ["nul", "NUL.dng", "Aux .tar.jpg", "com1.dng", "LPT²", "conout$", "12:30.jpg", "why?.dng", "a\tb"]
        {
            assert!(objection(name).is_some(), "{name}");
        }
        for name in ["null.dng", "con-denoised.dng", "com.dng", "COM10", "a.nul", ".rawburn-1.part", "[1] é.dng"] {
            assert_eq!(objection(name), None, "{name}");
        }
    }
}
