//! The names of the report files in a run's folder.

/// The file name of the HTML report.
pub const PAGE: &str = "report.html";
pub(super) const JUNIT: &str = "junit.xml";
pub(super) const MARKDOWN: &str = "summary.md";
pub(super) const SUMMARY: &str = "summary.json";
pub(super) const EXPERIMENT: &str = "experiment.json";
