// The top of the page: the verdict and figures of the whole run.

function showAbout() {
  const { model, shard, startedAt } = summary;
  fill(
    byId("about"),
    term("run", summary.runId),
    summary.agent && term("agent", summary.agent),
    term("model", model.id, summary.trials.replayed > 0 && make("span.tag", "replayed")),
    term("sandbox", summary.sandboxTier),
    shard && term("shard", `${shard.index}/${shard.total}`),
    term("started", `${startedAt.slice(0, 16).replace("T", " ")} UTC`),
  );
}

function intervalGauge({ low, high }, rate) {
  const caption = make("span", "95% interval ", make("b", `${percent(low)} to ${percent(high)}`));
  const scale = make("div.scale", make("small", "0%"), caption, make("small", "100%"));
  return make("div", gauge(low, rate, high), scale);
}

function showHeadline() {
  const { passRate, interval, judgedTasks, samples, trials: counts } = summary;
  const basis =
    judgedTasks === 1 ? `${count(samples, "sample")} of one task` : count(judgedTasks, "task");
  const meaning = interval
    ? [
        make("b", "pass rate"),
        `from ${basis}`,
        summary.graders.length > 0 && `, mean score ${scoreText(summary.meanScore)}`,
      ]
    : [make("b", "no pass rate"), "no trial passed or failed"];
  const tally = (verdict, text) => make(`span.dot.${verdict}`, text);
  fill(
    byId("headline"),
    make(
      "div.rate",
      make("strong", interval ? percent(passRate) : "–"),
      make("p", meaning),
      badge(summary.verdict),
    ),
    interval && intervalGauge(interval, passRate),
    make(
      "p.tally",
      tally("pass", `${counts.passed.toLocaleString("en")} passed`),
      tally("fail", `${counts.failed.toLocaleString("en")} failed`),
      tally("error", count(counts.errors, "error") + (counts.errors ? ", not in the rate" : "")),
    ),
  );
}

function showFigures() {
  const { usage, meanTurns, meanDurationMs, judgedTasks } = summary;
  const figure = (name, value, remark) => term(name, make("b", value), make("small", remark));
  const input = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
  const largestK = summary.passK.at(-1);
  const subset = largestK?.tasks < judgedTasks ? `on ${count(largestK.tasks, "task")}` : "";
  const repeats =
    largestK?.k > 1
      ? [
          figure(`pass@${largestK.k}`, percent(largestK.any), subset || `any of ${largestK.k} tries`),
          figure(`pass^${largestK.k}`, percent(largestK.all), subset || `all of ${largestK.k} tries`),
          figure("flaky", summary.flaky.length, `of ${count(judgedTasks, "task")}`),
        ]
      : [
          figure("tasks", tasks.length.toLocaleString("en"), count(trials.length, "trial")),
          figure("denied", summary.trials.withDenials, "trials"),
          figure("tampered", summary.trials.withTampering, "trials"),
        ];
  const each = usage.costUsd && `${dollars(usage.costUsd / trials.length)} a trial`;
  fill(
    byId("figures"),
    repeats,
    figure("cost", dollars(usage.costUsd), each || ""),
    figure("tokens", tokens(input + usage.outputTokens), `${tokens(usage.outputTokens)} output`),
    meanTurns !== null && figure("mean turns", oneDecimal(meanTurns), `${duration(meanDurationMs)} a trial`),
  );
}

function graderDetails() {
  const row = ({ name, kind }, index) =>
    make("li", make("code", name), make("span.tag", kind), make("span.dim", texts.graders[index]));
  return make(
    "details.card.baseline",
    make("summary", count(summary.graders.length, "grader")),
    make("ul.items", summary.graders.slice(0, 500).map(row)),
  );
}

function baselineDetails({ warnings, changed, changedScores }) {
  const score = ({ passes, samples }) => `${passes}/${samples}`;
  const row = (task, worse, text) => {
    const link = make("a", task);
    link.href = `#${new URLSearchParams({ task })}`;
    return make("li", make(worse ? "b.fail" : "b.pass", text), link);
  };
  const change = ({ task, base, new: now }) =>
    row(task, now.passes / now.samples < base.passes / base.samples, `${score(base)} → ${score(now)}`);
  const scoreChange = ({ task, base, new: now }) =>
    row(task, now < base, `score ${scoreText(base)} → ${scoreText(now)}`);
  const changedTasks = new Set([...changed, ...changedScores].map(({ task }) => task));
  return make(
    "details.card.baseline",
    make("summary", `Against the baseline: ${count(changedTasks.size, "task")} changed`),
    make("dl", texts.baseline.map(([name, value]) => term(name, value))),
    warnings.map((warning) => make("p.dot.error", warning)),
    make("ul", changed.slice(0, 500).map(change), changedScores.slice(0, 500).map(scoreChange)),
  );
}

function showNotices() {
  const gate = ({ name, verdict, message }) =>
    make(`li.dot.${verdict}`, make("code", name), verdict === "pass" ? " held: " : " broken: ", message);
  const notes = [...texts.notes, ...texts.gaps.map((gap) => `sandbox gap: ${gap}`)];
  fill(
    byId("notices"),
    make("ul.remarks", summary.gates.map(gate), notes.map((note) => make("li.dot", note))),
    summary.graders.length > 0 && graderDetails(),
    summary.comparison && baselineDetails(summary.comparison),
  );
}

