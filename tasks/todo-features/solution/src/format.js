function line(item) {
  return `${item.id} [${item.done ? "x" : " "}] ${item.text}${item.due ? ` (due ${item.due})` : ""}`;
}

function lines(items) {
  const day = (item) => (item.due ? Date.parse(item.due) : Number.MAX_SAFE_INTEGER);
  return [...items].sort((a, b) => a.done - b.done || day(a) - day(b) || a.id - b.id).map(line);
}

module.exports = { lines };
