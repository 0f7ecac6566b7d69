//! Printing. The standard macros panic when their reader has gone away, which is no reason to lose a run.

/// Of what `--json` prints. New fields need no new version; a changed meaning does.
pub const JSON_VERSION: u32 = 1;

/// A line of results, on standard output. Failing to write it is an error.
macro_rules! say {
    ($($format:tt)*) => {
        ::std::io::Write::write_fmt(&mut ::std::io::stdout(), format_args!("{}\n", format_args!($($format)*)))
    };
}

/// A line about the run, on standard error. It is dropped if it cannot be written.
macro_rules! remark {
    ($($format:tt)*) => {
        ::std::io::Write::write_fmt(&mut ::std::io::stderr(), format_args!("{}\n", format_args!($($format)*)))
            .unwrap_or_default()
    };
}

pub(crate) use {remark, say};
