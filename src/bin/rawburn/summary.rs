//! What `rawburn denoise` says of its files, as lines or as JSON.

use std::path::Path;

use rawburn::raw::{Outcome, RawError, Report, Summary};
use serde_json::{Value, json};

use crate::print::{JSON_VERSION, remark, say};

fn status(report: &Report) -> &'static str {
    match report.outcome {
        Outcome::Written(_) => "written",
        Outcome::Kept => "kept",
        Outcome::Failed(RawError::Interrupted) => "interrupted",
        _ => "failed",
    }
}

/// How many files have this status in the JSON.
pub fn count(summary: &Summary, name: &str) -> usize {
    summary.reports.iter().filter(|report| status(report) == name).count()
}

pub fn print_file(report: &Report, json: bool) {
    let (source, result) = (report.source.display(), report.result.display());
    report.warnings.iter().for_each(|warning| remark!("warning: {source}: {warning}"));
    let line = match &report.outcome {
        Outcome::Failed(RawError::Interrupted) => return,
        Outcome::Failed(error) => return remark!("error: {source}: {error}"),
        _ if json => return,
        Outcome::Kept => format!("{source}: kept {result}, which exists; --overwrite replaces it"),
        _ => format!("{source} -> {result}"),
    };
    // A reader that has gone away is no reason to stop the batch.
    say!("{line}").unwrap_or_default();
}

/// The last line of a run.
pub fn to_line(summary: &Summary, seconds: f64) -> String {
    let mut devices: Vec<String> = summary.devices.iter().map(ToString::to_string).collect();
    devices.sort();
    devices.dedup();
    let devices = if devices.is_empty() { String::new() } else { format!(" on {}", devices.join(" and ")) };
    let others = [("kept", "kept"), ("failed", "failed"), ("interrupted", "left for the next run")];
    let others = others.map(|(status, what)| (count(summary, status), what));
    let others: String = others.iter().filter(|other| other.0 > 0).map(|(n, what)| format!(", {n} {what}")).collect();
    format!("{} denoised in {seconds:.1} s{devices}{others}", count(summary, "written"))
}

pub fn to_json(summary: &Summary, warnings: &[String], seconds: f64) -> Value {
    let text = |path: &Path| Value::from(path.to_string_lossy());
    let file = |report: &Report| {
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
            _ => {}
        }
        file
    };
    let files: Vec<Value> = summary.reports.iter().map(file).collect();
    let mut stages = json!({"total": seconds, "open": summary.open_seconds});
    for stage in ["decode", "wait", "denoise", "encode"] {
        stages[stage] =
            json!(files.iter().filter_map(|file| file["seconds"][stage].as_f64()).fold(0.0, |sum, part| sum + part));
    }
    json!({"version": JSON_VERSION, "devices": summary.devices, "warnings": warnings, "seconds": stages, "files": files})
}
