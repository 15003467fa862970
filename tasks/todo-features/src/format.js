function line(item) {
  return `${item.id} [${item.done ? "x" : " "}] ${item.text}`;
}

function lines(items) {
  return items.map(line);
}

module.exports = { lines };
