// Generates tests/fixtures/version-1, which must not exist yet, with the released binaries.
//
//   node tests/released/generator/main.mjs BINARY_DIRECTORY
const [binaryDirectory] = process.argv.slice(2);
if (!binaryDirectory) {
  console.error("usage: node tests/released/generator/main.mjs BINARY_DIRECTORY");
  process.exit(2);
}
// The harness reads this variable when it is imported.
process.env.COMPANION_BIN_DIR = binaryDirectory;
const { generateFixture } = await import("./fixture.mjs");
await generateFixture();
