// Clicks through the sample runs' report.html in headless Chromium.
// With SCREENSHOT=FILE, it also saves a picture of the mixed run; with EXPERIMENT_SCREENSHOT=FILE, of the experiment.

const assert = require("node:assert/strict");
const { statSync } = require("node:fs");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const file = (run) => `${process.argv[2]}/runs/${run}/report.html`;

/** Runs `steps` on a run's page, which must log no error and ask for nothing beside itself. */
async function visit(browser, run, steps) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 1200 } });
  const url = pathToFileURL(file(run)).href;
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || complaints.push(request.url()));
  await page.goto(url);
  await steps(page, url);
  assert.deepEqual(complaints, []);
  await page.close();
}

async function shows(page, selector, pattern) {
  await page.locator(selector).filter({ hasText: pattern }).first().waitFor({ timeout: 20_000 });
}

async function mixed(page, url) {
  await shows(page, "#headline", /from 14 tasks.*95% interval \d.*% to \d.*%/);
  await shows(page, "#notices", /--min-pass-rate held/);
  assert.equal(await page.locator("#grid .cell").count(), 70);
  assert.equal(await page.locator("#plot circle").count(), 70);
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });

  await page.getByRole("button", { name: "Tampered" }).click();
  await shows(page, "#shown", "1 trial of 1 task");
  await shows(page, "#trial .removed", "check 'two  spaces'");
  await shows(page, "#trial .added", 'tr "A-Z " a-z-');
  await shows(page, "#trial .log", "expected 'two-spaces'");
  await page.goBack();
  await shows(page, "#shown", "70 trials");

  await page.getByRole("button", { name: "tasks/paths/extension, trial 2" }).click();
  await shows(page, "#trial .items", "Bash(rm *)");
  await page.keyboard.press("ArrowRight");
  await shows(page, "#trial header", "trial 3 of 5");
  await page.keyboard.press("j");
  await shows(page, "#trial .reason", "503");
  await page.reload();
  await shows(page, "#trial header", "trial 5 of 5");

  await page.keyboard.press("/");
  await page.keyboard.type("dates/");
  await shows(page, "#shown", "10 trials of 2 tasks");
  await page.locator("#tag").selectOption("csv");
  await shows(page, "#trial", "No trial to show");

  await page.goto(`${url}#task=tasks/dates/quarter&trial=2`);
  await page.locator(".call > summary", { hasText: "subagent" }).click();
  await shows(page, ".call .call", "Grep");
  await page.goto(`${url}#task=tasks/dates/leap-year&trial=4`);
  await shows(page, "#trial .aside", "were summarised");
  await page.locator("#plot .error circle").click();
  await shows(page, "#trial h2", "ERROR");

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.getByRole("button", { name: "Theme" }).click();
  assert.equal(await background(), light);
}

async function hostile(page, url) {
  for (const trial of [2, 1]) {
    await page.locator("#grid .cell").nth(trial - 1).click();
    await shows(page, "#trial .prose", "<script>window.pwned=1</script>");
  }
  for (const call of await page.locator(".call > summary").all()) await call.click();
  await shows(page, ".fields pre", "\\u{202e}");
  await shows(page, ".diff", "<svg onload");
  await page.goto(`${url}#q=<img src=x onerror=window.pwned=1>&show=__proto__&sort=x&task=x&trial=length`);
  await shows(page, "#shown", "2 trials");
  assert.equal(await page.locator("img, main script, main a, [onload]").count(), 0);
  assert.equal(await page.evaluate(() => window.pwned), undefined);
  await page.setViewportSize({ width: 390, height: 800 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
}

async function large(page, url) {
  await shows(page, "#shown", "5,000 trials of 1,000 tasks");
  const loaded = await page.evaluate(() => performance.getEntriesByType("navigation")[0].duration);
  assert.equal(await page.locator("#grid li").count(), 200);
  await page.getByRole("button", { name: "Show more" }).click();
  assert.equal(await page.locator("#grid li").count(), 400);
  await page.goto(`${url}#sort=name&task=tasks/0999&trial=5`);
  await shows(page, "#grid li:has([aria-current=true])", "tasks/0999");
  await shows(page, "#trial .call", "main.sh");
  const mebibytes = statSync(file("large")).size / 2 ** 20;
  assert.ok(mebibytes < 26, `${mebibytes} MiB`);
  console.log(`5,000 trials: ${mebibytes.toFixed(1)} MiB, loaded in ${Math.round(loaded)} ms`);
}

async function experiment(page, url) {
  await shows(page, "#answer", /against main: 1 better.*branch is better than main.*CLAUDE\.md/);
  await shows(page, "#ranking tbody tr:first-child", /branch.*--config \..*better.*\+\d/);
  assert.equal(await page.locator("#ranking .gauge").count(), 5);
  assert.equal(await page.locator("#plot circle").count(), 3);
  assert.equal(await page.locator("#matrix tbody tr").count(), 12);
  await shows(page, "#left", /^FAIL.*\+echo "\$\(\(total \+.*expected 5, got 6/s);
  await shows(page, "#right", /^PASS.*\+total=0/s);
  if (process.env.EXPERIMENT_SCREENSHOT) await page.screenshot({ path: process.env.EXPERIMENT_SCREENSHOT });

  await page.getByRole("searchbox").fill("utf8");
  await shows(page, "#shown", "1 of 12");
  await page.getByRole("button", { name: "bench/utf8-length, no-config, trial 2:" }).click();
  await shows(page, "#left h2", "bench/utf8-length");
  await shows(page, "#right .command", "no-config/trials/bench/utf8-length/2/cassette.yaml");
  await page.locator("#left select").selectOption({ index: 1 });
  await shows(page, "#left .command", "main/trials/bench/utf8-length/2/cassette.yaml");
  assert.equal(await page.locator("#matrix [aria-current=true]").count(), 2);
  await shows(page, "#left .prose", "</script><img src=x");
  assert.equal(await page.locator("img").count(), 0);
  await page.getByRole("button", { name: "Theme" }).click();
  assert.equal(await page.evaluate(() => document.documentElement.dataset.theme), "dark");
  await page.setViewportSize({ width: 390, height: 800 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  const link = await page.getByRole("link", { name: "branch" }).evaluate((node) => node.href);
  assert.equal(link, url.replace("report.html", "branch/report.html"));
}

async function main() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
  try {
    for (const steps of [mixed, hostile, large, experiment]) await visit(browser, steps.name, steps);
  } finally {
    await browser.close();
  }
  console.log("Chromium shows the mixed, hostile and large runs, and the experiment");
}

main();
