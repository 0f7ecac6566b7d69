//! Runs rawler's decoders in other processes. They trust what a file claims, so a damaged one can make them exhaust
//! memory or loop, and nothing within a process survives that.
//!
//! A request is a path as a line of JSON. The answer is a line of JSON, and after a good one the tags and the samples.

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::raw::{
    error::{RawError, Result, damaged},
    memory,
    photo::Pending,
    raster::{Dimensions, Raster, Samples, with_samples},
    source::Source,
    tags::Tags,
};

/// How often a waiting batch looks for a request to stop. Time is counted in these, so a suspended one loses none.
const TICK: Duration = Duration::from_millis(50);

/// A decoder gets 20 seconds, and one more for each million pixels. A sound file takes a small part of that.
const BASE_TICKS: usize = 400;
const PIXELS_A_TICK: usize = 50_000;

#[derive(Serialize, Deserialize)]
enum Answer {
    Picture { width: usize, height: usize, channels: usize, float: bool, tag_bytes: usize, lost: Vec<String> },
    NotRaw,
    Damaged(String),
    Unsupported(String),
    TooLarge(String),
    OutOfMemory(usize),
    Unreadable(String),
}

/// The other end of [`Batch::isolate`](super::Batch::isolate): decodes files for the parent process, through standard
/// input and output. It returns once the parent has gone, and the process should then end.
pub fn serve_decoder() -> io::Result<()> {
    let (send, paths) = mpsc::channel::<OsString>();
    // On its own thread, so that a decoder which loops cannot outlive the parent.
    std::thread::spawn(move || {
        let served = std::panic::catch_unwind(move || paths.iter().try_for_each(|path| answer(path.as_ref())));
        if !matches!(served, Ok(Ok(()))) {
            std::process::exit(1);
        }
    });
    io::stdin().lines().try_for_each(|line| send.send(serde_json::from_str(&line?)?).map_err(io::Error::other))
}

fn answer(path: &Path) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let mut say = |answer: Answer, parts: &[&[u8]]| {
        writeln!(out, "{}", serde_json::to_string(&answer)?)?;
        parts.iter().try_for_each(|part| out.write_all(part))?;
        out.flush()
    };
    match Source::open(path).and_then(Pending::new).and_then(|pending| pending.stored(Vec::new())) {
        Ok((Raster { shape: Dimensions { width, height, channels }, samples }, tags)) => {
            let (tags, lost, float) = (tags.to_bytes()?, tags.lost, matches!(samples, Samples::Float(_)));
            let answer = Answer::Picture { width, height, channels, float, tag_bytes: tags.len(), lost };
            say(answer, &[&tags, with_samples!(&samples, samples => bytemuck::cast_slice(samples))])
        }
        Err(RawError::NotRaw) => say(Answer::NotRaw, &[]),
        Err(RawError::Damaged { cause }) => say(Answer::Damaged(cause), &[]),
        Err(RawError::Unsupported { what }) => say(Answer::Unsupported(what), &[]),
        Err(RawError::TooLarge { what }) => say(Answer::TooLarge(what), &[]),
        Err(RawError::OutOfMemory { bytes }) => say(Answer::OutOfMemory(bytes), &[]),
        Err(RawError::Read(cause)) => say(Answer::Unreadable(cause.to_string()), &[]),
        Err(other) => say(Answer::Unreadable(other.to_string()), &[]),
    }
}

/// A process that decodes one file after another. Starting one costs the reading of rawler's camera list.
pub struct DecoderProcess {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    broken: bool,
}

impl DecoderProcess {
    /// `command` is a program and its arguments.
    pub fn start(command: &[OsString]) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut command = Command::new(program);
        command.args(arguments).env("RAYON_NUM_THREADS", rayon::current_num_threads().to_string());
        // Out of reach of Ctrl-C, which would look like damage to the file. The batch ends it instead.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        // CREATE_NO_WINDOW: a console of its own, which is not shown.
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(&mut command, 0x0800_0000);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, answers) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, requests, answers: BufReader::new(answers), broken: false })
    }

    /// Whether it can take another file.
    pub fn is_sound(&self) -> bool {
        !self.broken
    }

    /// As [`Pending::stored`], for a file of about `pixels`.
    pub fn decode(&mut self, path: &Path, pixels: usize, spare: Vec<u16>, stop: &AtomicBool) -> Result<(Raster, Tags)> {
        let Self { child, requests, answers, broken } = self;
        let (working, done) = mpsc::channel::<()>();
        *broken = true;
        std::thread::scope(|scope| {
            let watchdog = scope.spawn(move || {
                let is_done = |_| done.recv_timeout(TICK) != Err(mpsc::RecvTimeoutError::Timeout);
                let in_time = (0..BASE_TICKS + pixels / PIXELS_A_TICK).take_while(|_| !stop.load(Relaxed)).any(is_done);
                in_time || child.kill().is_err()
            });
            let request = serde_json::to_string(path.as_os_str()).map_err(io::Error::from);
            let received = request.and_then(|line| writeln!(requests, "{line}")).and_then(|()| receive(answers, spare));
            drop(working);
            match (received, watchdog.join().unwrap_or_default()) {
                (Ok(outcome), true) => {
                    // Samples that found no memory are still in the pipe.
                    *broken = matches!(outcome, Err(RawError::OutOfMemory { .. }));
                    outcome
                }
                _ if stop.load(Relaxed) => Err(RawError::Interrupted),
                (_, false) => Err(damaged("its decoder never finished")),
                (Err(_), true) => Err(damaged("its decoder crashed or ran out of memory")),
            }
        })
    }
}

impl Drop for DecoderProcess {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).map(drop).unwrap_or_default();
    }
}

/// The outer error is the process's, and the inner one the file's.
fn receive(answers: &mut BufReader<ChildStdout>, mut spare: Vec<u16>) -> io::Result<Result<(Raster, Tags)>> {
    let mut line = String::new();
    answers.read_line(&mut line)?;
    Ok(match serde_json::from_str(&line)? {
        Answer::Picture { width, height, channels, float, tag_bytes, lost } => {
            let (shape, mut tags) = (Dimensions { width, height, channels }, vec![0; tag_bytes]);
            answers.read_exact(&mut tags)?;
            let samples = if float {
                memory::zeroed(shape.len()).map(Samples::Float)
            } else {
                memory::refit(&mut spare, shape.len()).map(|()| Samples::Whole(spare))
            };
            match samples {
                Ok(mut samples) => {
                    answers.read_exact(with_samples!(&mut samples, samples => bytemuck::cast_slice_mut(samples)))?;
                    Tags::from_bytes(&tags).map(|tags| (Raster { shape, samples }, Tags { lost, ..tags }))
                }
                Err(error) => Err(error),
            }
        }
        Answer::NotRaw => Err(RawError::NotRaw),
        Answer::Damaged(cause) => Err(RawError::Damaged { cause }),
        Answer::Unsupported(what) => Err(RawError::Unsupported { what }),
        Answer::TooLarge(what) => Err(RawError::TooLarge { what }),
        Answer::OutOfMemory(bytes) => Err(RawError::OutOfMemory { bytes }),
        Answer::Unreadable(cause) => Err(RawError::Read(io::Error::other(cause))),
    })
}
