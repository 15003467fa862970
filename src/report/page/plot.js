// The plot of cost, tokens, turns or time. Each trial is a dot, and each verdict has a row.

const MAX_DOTS = 3000;

/** The measures that can be plotted. One that is zero for all trials, like the cost of a replay, is left out. */
const measures = [
  { name: "cost", of: (trial) => trial.cost, show: shortDollars },
  { name: "tokens", of: (trial) => trial.tokenCount, show: tokens },
  { name: "turns", of: (trial) => trial.turns, show: oneDecimal },
  { name: "time", of: (trial) => trial.millis, show: duration },
].filter((measure) => trials.some((trial) => measure.of(trial) > 0));

function showPlot(shown, measure, open) {
  const measured = measure ? shown.filter((trial) => measure.of(trial) !== null && trial.millis) : [];
  const max = measured.reduce((max, trial) => Math.max(max, measure.of(trial)), 0);
  if (max === 0) return fill(byId("plot"), make("p.empty", "Nothing to plot."));

  const width = byId("plot").clientWidth;
  const height = 116;
  const left = 54;
  const right = 18;
  const axis = ticks(max);
  const x = (value) => left + (value / axis.at(-1)) * (width - left - right);
  const verdicts = ["pass", "fail", "error"].filter((v) => measured.some((t) => t.verdict === v));
  const laneHeight = (height - 18) / verdicts.length;

  const lane = (verdict, index) => {
    const members = measured.filter((trial) => trial.verdict === verdict);
    members.sort((a, b) => measure.of(b) - measure.of(a));
    const middle = (index + 0.5) * laneHeight;
    const centre = (members.length - 1) / 2;
    const median = (measure.of(members[Math.floor(centre)]) + measure.of(members[Math.ceil(centre)])) / 2;
    // With too many dots, an even sample is drawn. The 50 highest are always kept.
    const stride = Math.ceil(members.length / (MAX_DOTS / verdicts.length));
    const kept = members.filter((_, rank) => rank < 50 || rank % stride === 0);
    const dots = kept.map((trial, rank) => {
      const scatter = ((rank * 0.618 + 0.5) % 1) - 0.5;
      const place = { cx: x(measure.of(trial)), cy: middle + scatter * laneHeight * 0.55 };
      const label = svgElement("title", {}, `${describe(trial)}, ${measure.show(measure.of(trial))}`);
      const dot = svgElement("circle", { ...place, r: kept.length > 200 ? 2 : 3.5 }, label);
      dot.addEventListener("click", () => open(trial));
      return dot;
    });
    const reach = laneHeight * 0.42;
    const line = { x1: x(median), x2: x(median), y1: middle - reach, y2: middle + reach };
    return svgElement(
      "g",
      { class: verdict },
      svgElement("text", { x: 0, y: middle + 4 }, verdict.toUpperCase()),
      svgElement("line", { ...line, class: "median" }, svgElement("title", {}, `median ${measure.show(median)}`)),
      dots,
    );
  };
  const tick = (value) => [
    svgElement("line", { x1: x(value), x2: x(value), y1: 0, y2: height - 16 }),
    svgElement("text", { x: x(value), y: height - 2, "text-anchor": "middle" }, measure.show(value)),
  ];
  const label = `The ${measure.name} of each trial by verdict, with medians`;
  const frame = { viewBox: `0 0 ${width} ${height}`, height, role: "img", "aria-label": label };
  fill(byId("plot"), svgElement("svg", frame, axis.map(tick), verdicts.map(lane)));
}

