// The manual names only pages, commands, options and routes that exist.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { COMPANION, REPOSITORY, runProgram, startCompanion, startDevnet, test } from "../support/index.mjs";
import { readPage } from "../support/manual.mjs";

const readRepositoryFile = (path) => readFileSync(join(REPOSITORY, path), "utf8");
const pages = readdirSync(join(REPOSITORY, "docs")).filter((name) => name.endsWith(".md"));
const PAGES = ["README.md", ...pages.map((name) => `docs/${name}`)];

/** Lists the anchors that GitHub generates from the headings of the page at `path`. */
function listAnchors(path) {
  const toSlug = (heading) => heading.toLowerCase().replace(/[^\w -]/g, "");
  return [...readRepositoryFile(path).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    toSlug(heading).replaceAll(" ", "-"),
  );
}

test("every link leads somewhere, and the README lists every page", () => {
  const broken = pages.filter((name) => !readRepositoryFile("README.md").includes(`(docs/${name}`));
  for (const page of PAGES) {
    for (const [link, file, anchor] of readRepositoryFile(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
      const target = file ? join(dirname(page), file) : page;
      const isValid = existsSync(join(REPOSITORY, target)) && (!anchor || listAnchors(target).includes(anchor));
      if (!isValid) broken.push(`${page}: ${link}`);
    }
  }
  assert.deepEqual(broken, []);
});

test("every command and option in the manual exists", async () => {
  const COMMAND = /(?:^|`)companion ([a-z][a-z-]*(?: [a-z][a-z-]*(?=[ `]|$))?)([^`#\n]*)/gm;
  const helpTexts = new Map();
  const unknown = [];
  for (const page of PAGES) {
    for (const [line, words, rest] of readRepositoryFile(page).matchAll(COMMAND)) {
      if (!helpTexts.has(words)) helpTexts.set(words, await runProgram(COMPANION, [...words.split(" "), "--help"]));
      const { code, stdout } = helpTexts.get(words);
      const options = rest.match(/(?<![\w-])--[a-z-]+/g) ?? [];
      if (code !== 0 || !options.every((option) => stdout.includes(option))) unknown.push(`${page}: ${line}`);
    }
  }
  assert.deepEqual(unknown, []);
  assert.ok(helpTexts.has("owner exit"));
});

test("every route takes the token that the manual says", async () => {
  const app = await startCompanion(await startDevnet());
  await app.createChild("analyst", "1 USDC");
  const credential = (await app.runCliSuccessfully(["token", "analyst"])).stdout.trim();
  const rows = [...readPage("http.md").matchAll(/^\| .*?`(GET|POST) (\/\S*)` \| (None|Any|Root) \|/gm)];
  assert.ok(rows.length > 15);
  for (const [row, method, route, needs] of rows) {
    const path = route.replace("NAME", "getTree").replace("NODE", "analyst").replace("events", "events?follow=false");
    const getStatus = async (token) => {
      const { status, text } = await app.sendHttp(path, { method, token });
      assert.ok(status !== 405 && !text.includes("no such route"), row);
      return status;
    };
    assert.equal((await getStatus(null)) === 401, needs !== "None", row);
    assert.equal((await getStatus(credential)) === 403, needs === "Root", row);
  }
});
