//! Writes `junit.xml`, with one test case for each trial. Trials are read one at a time.

use std::io::{self, Write};
use std::path::Path;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::counts::Counts;
use super::failure_group;
use super::figures::score;
use super::graders::grade_line;
use super::run::{Run, Task, Trial};
use crate::record::{TrialResult, Verdict, folder, wire_name};
use crate::text;

/// The size limit for the details of all failures together.
const MAX_TOTAL_DETAIL_BYTES: usize = 8 << 20;
/// The size limit for the details of one failure.
const MAX_DETAIL_BYTES: usize = 8 << 10;

type Xml<'a> = Writer<&'a mut dyn Write>;

pub(super) fn write(run: &Run, path: &Path) -> io::Result<()> {
    let Counts { planned, errors, .. } = Counts::of(run);
    let failed: u32 =
        run.trials().map(|trial| u32::from(trial.effective_verdict() == Verdict::Fail)).sum();
    let graded = run.tasks.iter().filter(|task| !task.graders.is_empty());
    let details = (failed + errors) as usize + graded.map(|task| task.trials.len()).sum::<usize>();
    let detail_limit = MAX_DETAIL_BYTES.min(MAX_TOTAL_DETAIL_BYTES / details.max(1));
    let millis = run.trials().fold(0, |sum: u64, trial| sum.saturating_add(trial.duration_ms));
    let totals = [
        ("name", "nano".to_owned()),
        ("tests", planned.to_string()),
        ("failures", failed.to_string()),
        ("errors", errors.to_string()),
        ("time", seconds(millis)),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, &**value));
    // The schema's timestamp has neither a fraction nor a zone.
    let started = escape_for_xml(run.info.started_at.split(['.', 'Z']).next().unwrap_or_default());
    let suite = |xml: &mut Xml<'_>| {
        write_properties(xml, run)?;
        for task in &run.tasks {
            for trial in &task.trials {
                write_case(xml, run, task, trial, detail_limit)?;
            }
        }
        Ok(())
    };
    folder::write_with(path, |file| {
        let mut xml = Writer::new_with_indent(file, b' ', 2);
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        xml.create_element("testsuites").with_attributes(totals()).write_inner_content(|xml| {
            xml.create_element("testsuite")
                .with_attributes(totals().chain([("skipped", "0"), ("timestamp", &*started)]))
                .write_inner_content(suite)
                .map(drop)
        })?;
        xml.into_inner().write_all(b"\n")
    })
}

fn write_properties(xml: &mut Xml<'_>, run: &Run) -> io::Result<()> {
    let properties = [
        ("runId", &run.info.run_id),
        ("model", &run.info.model.id),
        ("modelSource", &wire_name(run.info.model.source)),
        ("sandboxTier", &run.tier()),
    ];
    let mean_score = run.mean_score().filter(|_| !run.graders.is_empty()).map(score);
    let of_graders = mean_score.iter().map(|mean| ("meanScore", mean));
    xml.create_element("properties").write_inner_content(|xml| {
        properties.into_iter().chain(of_graders).try_for_each(|(name, value)| {
            let attributes = [("name", name), ("value", &escape_for_xml(value))];
            xml.create_element("property").with_attributes(attributes).write_empty().map(drop)
        })
    })?;
    Ok(())
}

fn write_case(
    xml: &mut Xml<'_>,
    run: &Run,
    task: &Task,
    trial: &Trial,
    detail_limit: usize,
) -> io::Result<()> {
    // The first trial's name does not depend on `--repeat`, so that CI keeps its history.
    let id = escape_for_xml(&task.id).replace('\n', "\\n");
    let name = if trial.number == 1 { id.clone() } else { format!("{id} #{}", trial.number) };
    let time = seconds(trial.duration_ms);
    let attributes = [("classname", &*id), ("name", &name), ("time", &time)];
    let case = xml.create_element("testcase").with_attributes(attributes);
    let element = match trial.effective_verdict() {
        Verdict::Pass if task.graders.is_empty() => return case.write_empty().map(drop),
        Verdict::Pass => {
            let result = run.result(task, trial.number).ok();
            let grades = |xml: &mut Xml<'_>| write_grades(xml, result.as_ref(), detail_limit);
            return case.write_inner_content(grades).map(drop);
        }
        Verdict::Fail => "failure",
        Verdict::Error | Verdict::Ungraded => "error",
    };
    let result = run.result(task, trial.number).ok();
    let error = result.as_ref().and_then(|result| result.error.as_ref());
    let detail = format!(
        "{}\n\nTo reproduce: {}\n{}",
        error.map_or((*trial.reason).into(), |error| text::clip(&error.message, detail_limit)),
        failure_group::command(run, task, trial),
        text::clip(&result.as_ref().map(failure_details).unwrap_or_default(), detail_limit),
    );
    case.write_inner_content(|xml| {
        xml.create_element(element)
            .with_attributes([
                ("message", &*escape_for_xml(&trial.reason)),
                ("type", &trial.cause()),
            ])
            .write_text_content(BytesText::new(&escape_for_xml(&detail)))?;
        write_grades(xml, result.as_ref(), detail_limit)
    })?;
    Ok(())
}

/// The schemas of JUnit allow no property in a test case, so the scores are its output.
fn write_grades(xml: &mut Xml<'_>, result: Option<&TrialResult>, limit: usize) -> io::Result<()> {
    let Some(result) = result.filter(|result| !result.grades.is_empty()) else { return Ok(()) };
    let total = result.score.map(|total| format!("score: {}", score(total)));
    let lines = Vec::from_iter(total.into_iter().chain(result.grades.iter().map(grade_line)));
    let text = escape_for_xml(&text::clip(&lines.join("\n"), limit));
    xml.create_element("system-out").write_text_content(BytesText::new(&text)).map(drop)
}

fn failure_details(result: &TrialResult) -> String {
    let denied = result.denied.iter().map(|call| format!("{}: {}", call.tool, call.reason));
    let unmet = result.grades.iter().filter(|grade| grade.falls_short()).map(grade_line);
    let sections = [
        ("Graders that were not met", Vec::from_iter(unmet).join("\n")),
        ("Failed tests", Vec::from_iter(failure_group::failed_tests(&result.oracle)).join("\n")),
        ("Denied calls", Vec::from_iter(denied).join("\n")),
        ("Protected files that were put back", result.tampered.join("\n")),
        ("Oracle output", result.oracle.output_tail.clone()),
    ];
    let present = sections.into_iter().filter(|(_, text)| !text.trim().is_empty());
    present.map(|(title, text)| format!("\n{title}:\n{}\n", text.trim_end())).collect()
}

/// Escapes the characters that XML 1.0 forbids, and the marker that makes CI servers attach a file.
fn escape_for_xml(text: &str) -> String {
    text::escape_for_log(text)
        .replace('\u{fffe}', "\\u{fffe}")
        .replace('\u{ffff}', "\\u{ffff}")
        .replace("[[ATTACHMENT|", "[[ATTACHMENT\\|")
}

fn seconds(millis: u64) -> String {
    format!("{}.{:03}", millis / 1000, millis % 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attachment_markers_and_forbidden_characters_are_escaped() {
        assert_eq!(escape_for_xml("[[ATTACHMENT|a.txt]]"), r"[[ATTACHMENT\|a.txt]]");
        assert_eq!(escape_for_xml("a\u{ffff}"), r"a\u{ffff}");
    }
}
