// What a home has stored, as a caller reads it and as its files show it.
import { readdirSync, readFileSync, statSync } from "node:fs";

/** Returns the whole content of a purchase, through `readContent`. Text comes back as UTF-8. */
export async function readWholeContent(app, { operationKey }) {
  const parts = [];
  for (let offset = 0; offset !== undefined;) {
    const part = await app.callSuccessfully("readContent", { operationKey, offset });
    parts.push(Buffer.from(part.content, part.contentEncoding));
    offset = part.nextOffset;
  }
  return Buffer.concat(parts);
}

/** Returns the names of the home's files that hold `secret`, as text or in hexadecimal. */
export function findFilesContaining(app, secret) {
  const encodings = [secret, Buffer.from(secret).toString("hex")];
  return readdirSync(app.home, { recursive: true }).filter((name) => {
    const bytes = statSync(app.getPath(name)).isFile() && readFileSync(app.getPath(name));
    return bytes && encodings.some((encoding) => bytes.includes(encoding));
  });
}
