const fs = require("node:fs");

const FILE = "todo.json";

function load() {
  return fs.existsSync(FILE) ? JSON.parse(fs.readFileSync(FILE, "utf8")) : { items: [] };
}

function save(list) {
  fs.writeFileSync(FILE, JSON.stringify(list));
}

function add(list, text) {
  const item = { id: list.items.length + 1, text, done: false };
  list.items.push(item);
  return item;
}

function find(list, id) {
  const item = list.items.find((candidate) => String(candidate.id) === id);
  if (!item) throw new Error(`no item ${id}`);
  return item;
}

module.exports = { load, save, add, find };
