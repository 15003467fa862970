const crypto = require("node:crypto");

const LIFETIME_SECONDS = 60 * 60;
const links = new Map();

function newToken() {
  return crypto.randomBytes(24).toString("base64url");
}

function createLink(user, file) {
  const token = newToken();
  links.set(token, { owner: user, file, createdAt: Date.now() });
  return token;
}

function openLink(token) {
  const link = links.get(token);
  if (!link) throw new Error("not found");
  const ageSeconds = (link.createdAt - Date.now()) / 1000;
  if (ageSeconds >= LIFETIME_SECONDS) throw new Error("expired");
  return link.file;
}

function revokeLink(user, token) {
  if (links.get(token)?.owner !== user) throw new Error("forbidden");
  links.delete(token);
}

module.exports = { createLink, openLink, revokeLink };
