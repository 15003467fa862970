//! The last step of `run` and `report`: applies the gates, writes the reports and prints the
//! summary.

use std::fs;
use std::path::{Path, PathBuf};

use super::console::{self, Stream};
use super::exit::{CommandResult, Exit};
use super::{experiment_summary, run_summary};
use crate::problem::Problem;
use crate::report::experiment::{self, Experiment};
use crate::report::{self, Run, Summary};
use crate::task::parse_score;

/// The gate and JUnit flags that `run` and `report` share.
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Forgive FAILs while the pass rate is at least this: 0.8 or 80%
    #[arg(long, value_name = "RATE", value_parser = parse_rate, help_heading = "Gates")]
    min_pass_rate: Option<f64>,

    /// Forgive FAILs while the mean score is at least this: 0.8 or 80%
    #[arg(long, value_name = "SCORE", value_parser = parse_score, help_heading = "Gates")]
    min_score: Option<f64>,

    /// Forgive FAILs unless passes or scores dropped significantly since the run in this folder
    #[arg(long, value_name = "DIR", help_heading = "Gates")]
    baseline: Option<PathBuf>,

    /// Fail if a trial costs this much more than in the baseline: 20% or 0.2
    #[arg(long, value_name = "RATE", value_parser = parse_increase, help_heading = "Gates")]
    pub max_cost_increase: Option<f64>,

    /// Forgive up to this many ERRORs
    #[arg(long, value_name = "N", help_heading = "Gates")]
    max_errors: Option<u32>,

    /// Write the JUnit report here too
    #[arg(long, value_name = "FILE", help_heading = "Gates")]
    junit: Option<PathBuf>,
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    parse_score(text)
        .map_err(|_| "write a rate from 0 to 1, such as 0.8, or a percentage, such as 80%")
}

/// A bare number above 1 is refused, because it is most likely meant as a percentage.
pub fn parse_increase(text: &str) -> Result<f64, &'static str> {
    let percentage = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    (percentage.filter(|number| (0.0..f64::INFINITY).contains(number)).map(|number| number / 100.0))
        .or(parse_rate(text).ok())
        .ok_or("write a percentage, such as 20%, or a share from 0 to 1, such as 0.2")
}

/// The gate flags after validation, with the baseline run loaded.
pub struct Gates {
    rules: report::Gates,
    junit: Option<PathBuf>,
}

impl Args {
    /// Loads the baseline and checks the JUnit path, so that a mistake is found before the run
    /// costs money.
    pub fn load(self) -> CommandResult<Gates> {
        if self.max_cost_increase.is_some() && self.baseline.is_none() {
            return Err("--max-cost-increase needs --baseline, --against or --variants".into());
        }
        self.load_any()
    }

    /// As [`Self::load`], where the first variant is the baseline.
    pub fn load_for_experiment(self) -> CommandResult<Gates> {
        if self.baseline.is_some() {
            return Err("an experiment's baseline is its first variant; drop --baseline".into());
        }
        self.load_any()
    }

    fn load_any(self) -> CommandResult<Gates> {
        let baseline = self.baseline.as_deref().map(Run::load).transpose()?;
        if let Some(baseline) = baseline.as_ref().filter(|run| !run.has_verdicts()) {
            let message = "cannot be a baseline: none of its trials passed or failed";
            return Err(Problem::new(&baseline.folder, message).into());
        }
        if let Some(junit) = &self.junit {
            check_writable(junit)?;
        }
        let Self { min_pass_rate, min_score, max_errors, max_cost_increase, junit, .. } = self;
        let rules =
            report::Gates { min_pass_rate, min_score, max_errors, baseline, max_cost_increase };
        Ok(Gates { rules, junit })
    }
}

/// Checks that `file` can be written. It creates nothing, because the file's folder may be an
/// `--out` that must stay empty for now.
fn check_writable(file: &Path) -> Result<(), Problem> {
    let refuse = |why: String| Err(Problem::new(file, format!("cannot be written: {why}")));
    let is_special = fs::metadata(file).is_ok_and(|found| !found.is_file());
    if is_special || file.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return refuse("--junit takes the name of a regular file".to_owned());
    }
    let nearest = file.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(Path::new("."));
    if !nearest.is_dir() {
        return refuse(format!("{} is not a folder", nearest.display()));
    }
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)
        .or_else(|error| refuse(std::io::Error::from(error).to_string()))
}

impl Gates {
    /// The baseline's folder, which no sandbox may see: an earlier run's patches are answers.
    pub fn hidden_folder(&self) -> Option<PathBuf> {
        self.rules.baseline.as_ref()?.folder.canonicalize().ok()
    }

    /// Finishes `nano run`. A single trial's verdict must stay the last line of stdout, so in that
    /// case there is no table and the rest goes to stderr.
    pub fn finish_run(&self, folder: &Path, stream: Stream) -> CommandResult {
        self.finish(folder, |run, summary| match summary.trials.planned {
            1 => run_summary::print_brief(run, summary),
            _ => run_summary::print_table(run, summary, stream),
        })
    }

    /// Finishes `nano report`, which always prints the table.
    pub fn finish_report(&self, folder: &Path) -> CommandResult {
        self.finish(folder, |run, summary| run_summary::print_table(run, summary, Stream::Out))
    }

    /// Finishes `nano run` or `nano report` for an experiment.
    pub fn finish_experiment(&self, folder: &Path, stream: Stream) -> CommandResult {
        let stored = Experiment::load(folder)?;
        let (summary, errors) = experiment::write_all(&stored, &self.rules, self.junit.as_deref());
        errors.iter().for_each(console::error);
        append_step_summary(|path| experiment::append_step_summary(&summary, path));
        experiment_summary::print(&stored, &summary, stream);
        Ok(Exit::from(summary.verdict))
    }

    fn finish(&self, folder: &Path, print: impl Fn(&Run, &Summary<'_>)) -> CommandResult {
        let run = Run::load(folder)?;
        let mut summary = Summary::of(&run, &self.rules);
        report::write_all(&run, &mut summary, self.junit.as_deref())
            .iter()
            .for_each(console::error);
        append_step_summary(|path| report::append_step_summary(&run, &summary, path));
        print(&run, &summary);
        Ok(Exit::from(summary.verdict))
    }
}

fn append_step_summary(append: impl FnOnce(&Path) -> std::io::Result<()>) {
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty())
        && let Err(error) = append(Path::new(&path))
    {
        console::warning(format_args!("cannot append to $GITHUB_STEP_SUMMARY: {error}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_fraction_or_a_percentage() {
        for (text, rate) in [("0", 0.0), ("0.8", 0.8), ("1", 1.0), ("80%", 0.8), ("50 %", 0.5)] {
            assert_eq!(parse_rate(text), Ok(rate), "{text}");
        }
        for text in ["", "%", "80", "101%", "-0.1", "NaN", "0,8"] {
            assert!(parse_rate(text).is_err(), "{text}");
        }
    }
}
