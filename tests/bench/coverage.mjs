// Finds the tools and commands that no job measures. The lists come from the binaries, so that a new one is always
// reported.

const COMMANDS_WITHOUT_HOME = ["devnet", "completions"];

/** `covered` has the tools' names and the command lines that were timed. */
export async function buildUntimedRow({ app, mcp }, covered) {
  const all = [...mcp.tools.map(({ name }) => name), ...(await listSubcommands(app, []))];
  const left = all.filter((name) => !covered.some((line) => `${line} `.startsWith(`${name} `)));
  const missed = left.filter((name) => !COMMANDS_WITHOUT_HOME.includes(name));
  const formatNames = (names) => names.map((name) => `\`${name}\``).join(", ") || "none";
  const work = `Not timed, since they never open the home: ${formatNames(COMMANDS_WITHOUT_HOME)}. Others not timed: ${formatNames(missed)}`;
  return { work, target: "no others", isMet: missed.length === 0 };
}

/**
 * Lists the full path of every command below `commandPath`. `mcp` has its subcommands as the values of an `<ACTION>`.
 */
async function listSubcommands(app, commandPath) {
  const { stdout } = await app.runCliSuccessfully([...commandPath, "--help"]);
  const extractNames = (part, name) => [...(part.exec(stdout)?.[0] ?? "").matchAll(name)].map(([, it]) => it);
  const commands = extractNames(/^Commands:\n(.+\n)+/m, /^ {2}(?!help )(\S+)/gm);
  const actions = extractNames(/^ {2}<ACTION>\n( {3}.*\n|\n)+/m, /^ +- (\S+):/gm);
  if (commands.length + actions.length === 0) return [commandPath.join(" ")];
  const below = await Promise.all(commands.map((name) => listSubcommands(app, [...commandPath, name])));
  return [...below.flat(), ...actions.map((name) => [...commandPath, name].join(" "))];
}
