// The release archive, installed by a user who has no checkout and no development tools.
import assert from "node:assert/strict";
import { cpSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import {
  COMPANION,
  buildEnvironment,
  REPOSITORY,
  runProgram,
  startDevnet,
  createTempDirectory,
  test,
} from "../support/index.mjs";

const NOBODY_UID = 65534;
const downloads = createTempDirectory();
const packed = await runProgram(join(REPOSITORY, "scripts/package"), [downloads], {
  // At its usual level, gzip takes longer over debug binaries than all else in this file.
  env: { COMPANION_BIN_DIR: dirname(COMPANION), GZIP: "-1" },
});
assert.equal(packed.code, 0, packed.output);
const archive = basename(packed.stdout.trim());
const name = archive.replace(/\.tar\.gz$/, "");

/** Runs a script with only the system's `PATH`. Root becomes nobody, in a mount namespace that hides the checkout. */
async function runAsUnprivilegedUser(home, script) {
  const shell = ["env", "-i", `HOME=${home}`, `PATH=${home}/.local/bin:/usr/bin:/bin`, "bash", "-ec", script];
  const drop = `setpriv --reuid ${NOBODY_UID} --regid ${NOBODY_UID} --clear-groups`;
  const hide = `chown -R ${NOBODY_UID} . && mount -t tmpfs none "$1" && mount -t tmpfs none "$0" && shift && exec ${drop} "$@"`;
  const [command, ...args] =
    process.getuid() === 0 ? ["unshare", "--mount", "sh", "-c", hide, REPOSITORY, dirname(COMPANION), ...shell] : shell;
  const result = await runProgram(command, args, { cwd: home });
  assert.equal(result.code, 0, result.output);
  return result;
}

test("the archive has both programs, the manual, completions and checksums that hold", async () => {
  const checks = `
    sha256sum --check ${archive}.sha256
    tar -xzf ${archive}
    cd ${name}
    sha256sum --check SHA256SUMS
    source completions/companion.bash
    complete -p companion`;
  const { code, output } = await runProgram("bash", ["-ec", checks], { cwd: downloads });
  assert.equal(code, 0, output);
  assert.match(output, /bin\/companion: OK\nbin\/companion-mcp: OK/);
  const files = readdirSync(join(downloads, name), { recursive: true });
  const expected = ["LICENSE", "README.md", "config.example.json", "recover.html", "docs/first-run.md"];
  for (const file of [...expected, "completions/_companion", "completions/companion.fish"]) {
    assert.ok(files.includes(file), `${file} is missing`);
  }
});

test("a user who is not root installs it and runs the demo, with no checkout in reach", async () => {
  // Starting a devnet fills the package cache, so the unprivileged user downloads nothing.
  await (await startDevnet()).process.stop();
  const home = createTempDirectory();
  cpSync(buildEnvironment().COMPANION_CACHE_DIR, join(home, ".cache/companion"), { recursive: true });
  cpSync(join(downloads, archive), join(home, archive));
  const { stdout } = await runAsUnprivilegedUser(
    home,
    `echo "user $(id -u)"
    tar -xzf companion-*.tar.gz
    install -D -t ~/.local/bin companion-*/bin/*
    rm -r companion-*
    companion demo`,
  );
  assert.doesNotMatch(stdout, /^user 0$/m);
  assert.match(stdout, /The vault itself paid[^]*The money is back in the root/);
});
