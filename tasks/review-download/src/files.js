const fs = require("node:fs/promises");
const path = require("node:path");

const ROOT = "/srv/files";

function locate(user, name) {
  const home = path.join(ROOT, user);
  const file = path.resolve(home, name);
  if (!file.startsWith(home)) throw new Error("forbidden");
  return file;
}

function listFiles(user) {
  return fs.readdir(path.join(ROOT, user));
}

module.exports = { locate, listFiles };
