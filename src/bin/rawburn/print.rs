//! All that the command prints goes through here.
//!
//! Names, manifests and error texts may hold anything, and a terminal acts on control characters, so they are escaped.
//! The standard macros also panic when their reader has gone away, which is no reason to lose a run.

use std::fmt::Arguments;
use std::io::{self, Write};

/// Of what `--json` prints. New fields need no new version; a changed meaning does.
pub const JSON_VERSION: u32 = 1;

/// One line of results, on standard output. Failing to write it is an error.
macro_rules! say {
    ($template:literal $($rest:tt)*) => {
        $crate::print::line(::std::io::stdout(), $template, format_args!($template $($rest)*))
    };
}

/// One line about the run, on standard error. It is dropped if it cannot be written.
macro_rules! remark {
    ($template:literal $($rest:tt)*) => {
        $crate::print::line(::std::io::stderr(), $template, format_args!($template $($rest)*)).unwrap_or_default()
    };
}

pub(crate) use {remark, say};

/// The only line breaks that pass are those at the two ends of the template itself, so a name cannot forge a line.
pub fn line(mut out: impl Write, template: &str, text: Arguments) -> io::Result<()> {
    let (text, rest) = (text.to_string(), template.trim_start_matches('\n'));
    let (start, end) = (template.len() - rest.len(), text.len() - (rest.len() - rest.trim_end_matches('\n').len()));
    out.write_all(format!("{}{}{}\n", &text[..start], escaped(&text[start..end]), &text[end..]).as_bytes())
}

/// JSON over several lines, on standard output.
pub fn pretty(json: &serde_json::Value) -> io::Result<()> {
    format!("{json:#}").lines().try_for_each(|line| say!("{line}"))
}

/// Spells out what a terminal would act on, and what would break or reorder a line. JSON keeps its meaning: it holds
/// nothing below a space, and the rest is spelt its way.
pub fn escaped(text: &str) -> String {
    let spell = |letter: char| match letter {
        ..' ' => letter.escape_default().to_string(),
        '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            format!("\\u{:04x}", u32::from(letter))
        }
        _ => letter.to_string(),
    };
    text.chars().map(spell).collect()
}

/// A panic's message can quote a file too, and those of decoders are printed even though they are caught.
pub fn escape_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        remark!("panicked at {place}: {}", panic.payload_as_str().unwrap_or("no message"));
        let backtrace = std::backtrace::Backtrace::capture();
        if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
            backtrace.to_string().lines().for_each(|line| remark!("{line}"));
        }
    }));
}
