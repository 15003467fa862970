// The plot of each variant's pass rate against what a trial costs.

function showCost() {
  const plotted = variants.filter((variant) => variant.interval);
  const hasCosts = plotted.every(({ costUsdPerTrial }) => costUsdPerTrial !== null) && plotted.some(({ costUsdPerTrial }) => costUsdPerTrial > 0);
  const [what, key, show] = hasCosts ? ["cost", "costUsdPerTrial", shortDollars] : ["time", "meanDurationMs", duration];
  fill(byId("cost-title"), `Pass rate against the ${what} of a trial`);
  if (plotted.length === 0) return fill(byId("plot"), make("p.empty", "No trial passed or failed."));

  const box = { left: 38, right: 340, top: 8, bottom: 150 };
  const steps = ticks(Math.max(...plotted.map((variant) => variant[key])) * 1.1 || 1);
  const x = (value) => box.left + (value / steps.at(-1)) * (box.right - box.left);
  const y = (rate) => box.bottom - rate * (box.bottom - box.top);
  const level = (rate) => [
    svgElement("line", { x1: box.left, x2: box.right, y1: y(rate), y2: y(rate) }),
    svgElement("text", { x: box.left - 6, y: y(rate) + 4, "text-anchor": "end" }, percent(rate)),
  ];
  const step = (value) => svgElement("text", { x: x(value), y: box.bottom + 16, "text-anchor": "middle" }, show(value));
  const labels = [];
  const point = (variant) => {
    const at = { x: x(variant[key]), y: y(variant.passRate) };
    const isInTheWay = (other) => x(other[key]) > at.x && x(other[key]) < at.x + 70;
    const side = at.x > box.right - 45 || plotted.some((other) => isInTheWay(other) && Math.abs(y(other.passRate) - at.y) < 30) ? -1 : 1;
    const label = { x: at.x + 35 * side, y: at.y + 4 };
    while (labels.some((other) => Math.abs(other.x - label.x) < 60 && Math.abs(other.y - label.y) < 12)) label.y += 4;
    labels.push(label);
    return svgElement(
      "g",
      { class: tone(variant) },
      svgElement("title", {}, `${variant.name}: ${percent(variant.passRate)} at ${show(variant[key])}`),
      svgElement("line", { x1: at.x, x2: at.x, y1: y(variant.interval.low), y2: y(variant.interval.high) }),
      svgElement("circle", { cx: at.x, cy: at.y, r: 5 }),
      svgElement("text", { x: at.x + 9 * side, y: label.y, "text-anchor": side < 0 ? "end" : "start" }, variant.name),
    );
  };
  const attributes = { viewBox: "0 0 360 170", role: "img", "aria-labelledby": "cost-title" };
  const points = plotted.toSorted((a, b) => b.passRate - a.passRate).map(point);
  fill(byId("plot"), svgElement("svg", attributes, [0, 0.25, 0.5, 0.75, 1].map(level), steps.map(step), points));
}

showCost();
