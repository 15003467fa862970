//! Writes an experiment's `junit.xml`, which has one test case for each variant.

use quick_xml::escape::escape;

use super::summary::{ExperimentSummary, VariantSummary};
use crate::record::Verdict;

pub(super) fn render(summary: &ExperimentSummary) -> String {
    let variants = &summary.variants;
    let with = |verdict: Verdict| variants.iter().filter(|it| it.verdict() == verdict).count();
    let totals = format!(
        "tests=\"{}\" failures=\"{}\" errors=\"{}\"",
        variants.len(),
        with(Verdict::Fail),
        with(Verdict::Error)
    );
    let cases = String::from_iter(variants.iter().map(|variant| case(summary, variant)));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"nano\" {totals}>\n  \
         <testsuite name=\"experiment\" {totals}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn case(summary: &ExperimentSummary, variant: &VariantSummary) -> String {
    let broken = variant.gates.iter().filter(|gate| gate.verdict != Verdict::Pass);
    let mut findings = vec![summary.conclusion(variant)];
    findings.extend(broken.map(|gate| format!("{}: {}", gate.name, gate.message)));
    let message = findings.join("; ");
    let message = escape(message.as_str());
    let body = match variant.verdict() {
        Verdict::Fail => format!("<failure message=\"{message}\">{message}</failure>"),
        Verdict::Error => format!("<error message=\"{message}\">{message}</error>"),
        Verdict::Pass | Verdict::Ungraded => format!("<system-out>{message}</system-out>"),
    };
    format!("    <testcase classname=\"experiment\" name=\"{}\">{body}</testcase>\n", variant.name)
}
