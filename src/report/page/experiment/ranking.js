// The experiment's answer, and its variants ranked with their intervals.

const experiment = readData("experiment");
const texts = readData("texts");
const variants = experiment.variants.map((variant, index) => ({ ...variant, index }));
const [baseline, ...challengers] = variants;
const byScore = experiment.measure === "meanScore";
const isJudged = (experiment.shard?.total ?? 1) === 1;

const tone = ({ outcome }) => (outcome === "baseline" ? "baseline-variant" : outcome);
const measured = (variant) => (byScore ? variant.meanScore : variant.passRate) ?? -1;
const ranked = variants.toSorted((a, b) => measured(b) - measured(a));

function signed(change) {
  const size = byScore ? scoreText(Math.abs(change)) : oneDecimal(Math.abs(change) * 100);
  return size === "0" ? size : `${change < 0 ? "−" : "+"}${size}`;
}

function showAnswer() {
  fill(
    byId("about"),
    term("experiment", texts.totals),
    term("started", experiment.startedAt.replace("T", " ").replace(/:\d\d\.\d+Z$/, " UTC")),
  );
  const conclusion = (variant) => make(`li.dot.${tone(variant)}`, `${texts.conclusions[variant.index]}.`);
  const files = ({ name, changedConfig }) =>
    changedConfig.length > 0 &&
    make(
      "li.dot",
      `The configuration of ${name} differs in `,
      changedConfig.slice(0, 30).map((path) => make("code", path)),
      changedConfig.length > 30 && ` and ${changedConfig.length - 30} more`,
    );
  const gates = (variant) =>
    variant.gates.map(({ name, verdict, message }) =>
      make(`li.dot.${verdict}`, make("code", name), ` ${verdict === "pass" ? "held" : "broken"} for ${variant.name}: ${message}`),
    );
  fill(
    byId("answer"),
    make("h2", texts.headline, badge(experiment.verdict)),
    make("ul", challengers.map(conclusion), challengers.map(files), variants.map(gates), experiment.notes.map((note) => make("li.dot", note))),
  );
}

function showRanking() {
  const ends = challengers.flatMap(({ difference }) => (difference ? [-difference.low, difference.high] : []));
  const reach = Math.max(0.05, ...ends) * 1.05;
  const place = (change) => 0.5 + change / reach / 2;
  const rate = ({ passRate, interval }) =>
    interval && [
      make("b", percent(passRate)),
      make("small", `${percent(interval.low)} to ${percent(interval.high)}`),
      gauge(interval.low, passRate, interval.high),
    ];
  const change = ({ difference }) =>
    isJudged && difference && [
      make("b", signed(difference.estimate)),
      make("small", `${signed(difference.low)} to ${signed(difference.high)}`),
      gauge(place(difference.low), place(difference.estimate), place(difference.high), make("span.zero")),
    ];
  const figures = [
    byScore && ["Score", "meanScore", scoreText],
    ["Cost a trial", "costUsdPerTrial", dollars],
    ["Cost a solve", "costUsdPerSolved", dollars],
    ["Turns", "meanTurns", oneDecimal],
    ["Time", "meanDurationMs", duration],
  ].filter(Boolean);
  const row = (variant) =>
    make(
      `tr.${tone(variant)}`,
      make(
        "th",
        withAttributes(make("a", make("b", variant.name)), { href: `./${variant.name}/report.html` }),
        make("small", variant.distinctFlags.join(" ")),
      ),
      make("td", make("span.tag", texts.outcomes[variant.index])),
      make("td.range", rate(variant)),
      make("td.range", change(variant)),
      figures.map(([, key, show]) => make("td.number", variant[key] === null ? "–" : show(variant[key]))),
    );
  const headings = ["Variant", "Outcome", "Pass rate, 95% interval", `${byScore ? "Score" : "Points"} against ${baseline.name}, 90%`];
  fill(
    byId("ranking"),
    make("thead", make("tr", headings.map((text) => make("th", text)), figures.map(([text]) => make("th.number", text)))),
    make("tbody", ranked.map(row)),
  );
}

showAnswer();
showRanking();
byId("theme").addEventListener("click", switchTheme);
