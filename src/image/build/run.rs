//! Running a Dockerfile's `RUN` in a sandbox.

use std::time::Duration;

use crate::image::dockerfile::{Program, RunStep};
use crate::image::error::failure;
use crate::image::options::ImageOptions;
use crate::record::Failure;
use crate::sandbox::{self, BuildSpec, Command, Output, RootFs, Sandbox};
use crate::{clock, text};

const MAX_LOG: usize = 256 << 10;

/// Runs the step on `root`, takes its time off `time_left`, and appends its output to `log`.
pub(super) fn run(
    step: &RunStep,
    root: &RootFs,
    options: &ImageOptions,
    time_left: &mut Duration,
    log: &mut String,
) -> Result<(), Failure> {
    let started = clock::now();
    let output = options.runtime.block_on(run_in_sandbox(step, root, options, *time_left))?;
    *time_left = time_left.saturating_sub(clock::since(started));
    let printed = output.stdout.text();
    log.extend(printed.lines().flat_map(|line| [line, "\n"]));
    let timeout = humantime::format_duration(options.build_timeout);
    let timed_out =
        format!("was still running when the build's {timeout} ran out (raise image.timeout)");
    let Some(how) = output.termination.fault(&timed_out)? else { return Ok(()) };
    let cause = if options.offline { ", with no network because of --offline" } else { "" };
    Err(failure(format!("it {how}{cause}.{}", text::end_of_output(&printed))))
}

async fn run_in_sandbox(
    step: &RunStep,
    root: &RootFs,
    options: &ImageOptions<'_>,
    timeout: Duration,
) -> Result<Output, Failure> {
    let spec = BuildSpec {
        root,
        workdir: &step.workdir,
        user: step.user.as_deref(),
        env: step.env.clone(),
        network: !options.offline,
        memory: options.memory,
    };
    let sandbox = Sandbox::start_for_build(options.host, spec).await?;
    let words = match &step.program {
        Program::Exec(words) => words.clone(),
        Program::Script(text) => {
            [interpreter(text), vec![sandbox.publish("script", text.as_bytes())?]].concat()
        }
    };
    let (program, arguments) = words.split_first().ok_or_else(|| failure("it names no program"))?;
    let command = Command {
        keep: MAX_LOG,
        cancel: Some(options.interrupt),
        ..Command::new(sandbox::Program::Exec(program, arguments), timeout)
    };
    let output = sandbox.run(command).await;
    // Whatever the step left running must be gone before its files count as a layer.
    let stopped = sandbox.stop().await;
    output.and_then(|output| stopped.map(|_| output))
}

/// Reads a `#!` line as the kernel does: a program, and one argument at most.
fn interpreter(script: &str) -> Vec<String> {
    let line = script.lines().next().unwrap_or_default().trim_start_matches("#!").trim();
    line.splitn(2, [' ', '\t']).map(|word| word.trim().to_owned()).collect()
}
