//! What `rawburn denoise` says of its files, as lines or as JSON.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use rawburn::raw::{Event, Outcome, PassedOver, RawError, Report, Summary};
use serde_json::{Value, json};

use crate::print::{JSON_VERSION, remark, say};

fn status(report: &Report) -> &'static str {
    match report.outcome {
        Outcome::Written(_) => "written",
        Outcome::WouldWrite { .. } => "would_write",
        Outcome::Kept => "kept",
        Outcome::Failed(RawError::Interrupted) => "interrupted",
        _ => "failed",
    }
}

/// What a run has told so far.
#[derive(Default)]
pub struct Tally {
    written: usize,
    kept: usize,
    passed_over: usize,
    /// A watch tries a file again once it changes, and it may then succeed.
    failed: HashSet<PathBuf>,
    pub left: usize,
    pub warnings: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, event: &Event, is_watching: bool) {
        match event {
            Event::File(report) => {
                self.failed.remove(&report.source);
                match status(report) {
                    "failed" => _ = self.failed.insert(report.source.clone()),
                    "interrupted" => self.left += 1,
                    "kept" => self.kept += 1,
                    _ => self.written += 1,
                }
            }
            Event::PassedOver(_) => self.passed_over += 1,
            Event::Warning(warning) if !is_watching => self.warnings.push((*warning).into()),
            _ => {}
        }
    }

    pub fn failed(&self) -> usize {
        self.failed.len()
    }

    /// The last line of a run.
    pub fn to_line(&self, summary: &Summary, seconds: f64) -> String {
        let mut devices: Vec<String> = summary.devices.iter().map(ToString::to_string).collect();
        devices.sort();
        devices.dedup();
        let devices = if devices.is_empty() { String::new() } else { format!(" on {}", devices.join(" and ")) };
        format!("{} denoised in {seconds:.1} s{devices}{}", self.written, self.others())
    }

    /// The same of a dry run.
    pub fn foresight(&self) -> String {
        format!("{} would be written{}", self.written, self.others())
    }

    fn others(&self) -> String {
        let counts = [self.kept, self.passed_over, self.failed(), self.left];
        let others = counts.into_iter().zip(["kept", "passed over", "failed", "left for the next run"]);
        others.filter(|other| other.0 > 0).map(|(count, what)| format!(", {count} {what}")).collect()
    }
}

/// Errors and warnings go to standard error. A watch has no end at which to print its JSON, so it gives a line a file.
pub fn print(event: &Event, json: bool, is_dry: bool, is_watching: bool) {
    let line = match event {
        Event::Warning(warning) => return remark!("warning: {warning}"),
        Event::PassedOver(PassedOver { path, reason, .. }) if !json && (is_dry || is_watching) => {
            format!("{}: passed over: {reason}", path.display())
        }
        Event::File(report) => {
            let (source, result) = (report.source.display(), report.result.display());
            report.warnings.iter().for_each(|warning| remark!("warning: {source}: {warning}"));
            match &report.outcome {
                Outcome::Failed(RawError::Interrupted) => {}
                Outcome::Failed(error) => remark!("error: {source}: {error}"),
                _ => {}
            }
            match &report.outcome {
                _ if json && is_watching => {
                    let mut file = file_to_json(report);
                    file["version"] = json!(JSON_VERSION);
                    file.to_string()
                }
                _ if json => return,
                Outcome::Failed(_) => return,
                Outcome::Kept if is_dry => format!("{source}: would keep {result}, which is this photo's result"),
                Outcome::Kept => format!("{source}: kept {result}, which exists; --overwrite replaces it"),
                Outcome::WouldWrite { .. } => format!("{source}: would write {result}"),
                _ => format!("{source} -> {result}"),
            }
        }
        _ => return,
    };
    // A reader that has gone away is no reason to stop the batch.
    say!("{line}").unwrap_or_default();
}

fn text(path: &Path) -> Value {
    path.to_string_lossy().into()
}

fn file_to_json(report: &Report) -> Value {
    let mut file = json!({"input": text(&report.source), "output": text(&report.result), "status": status(report)});
    file["warnings"] = json!(report.warnings);
    match &report.outcome {
        Outcome::Written(written) => {
            (file["width"], file["height"]) = (json!(written.width), json!(written.height));
            (file["sensor"], file["model"]) = (json!(written.sensor), json!(written.model));
            file["device"] = json!(written.device);
            (file["compare"], file["seconds"]) =
                (json!(written.comparison.as_deref().map(text)), json!(written.seconds));
        }
        Outcome::Failed(error) => file["error"] = json!(error.to_string()),
        Outcome::WouldWrite { bytes, .. } => file["estimated_bytes"] = json!(bytes),
        _ => {}
    }
    file
}

pub fn to_json(summary: &Summary, warnings: &[String], seconds: f64) -> Value {
    let files: Vec<Value> = summary.reports.iter().map(file_to_json).collect();
    let passed_over = summary.passed_over.iter().map(|file| json!({"input": text(&file.path), "reason": file.reason}));
    let space = summary.space.iter().map(
        |disk| json!({"folder": text(&disk.folder), "needed_bytes": disk.needed_bytes, "free_bytes": disk.free_bytes}),
    );
    let mut stages = json!({"total": seconds, "open": summary.open_seconds});
    for stage in ["decode", "wait", "denoise", "encode"] {
        stages[stage] =
            json!(files.iter().filter_map(|file| file["seconds"][stage].as_f64()).fold(0.0, |sum, part| sum + part));
    }
    json!({
        "version": JSON_VERSION, "devices": summary.devices, "warnings": warnings, "seconds": stages, "files": files,
        "passed_over": Value::from_iter(passed_over), "space": Value::from_iter(space),
    })
}
