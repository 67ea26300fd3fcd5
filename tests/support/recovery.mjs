// Backup, restore and deletion of a home's data.
import { rmSync } from "node:fs";
import { join } from "node:path";

export const PASSPHRASE = { env: { COMPANION_BACKUP_PASSPHRASE: "correct horse battery staple" } };

/** Runs `companion backup`, and returns the path of the archive. */
export async function createBackup(app) {
  const file = join(app.dir, "companion.backup");
  await app.runCliSuccessfully(["backup", file], PASSPHRASE);
  return file;
}

export const restoreBackup = (app, file) => app.runCliSuccessfully(["restore", file], PASSPHRASE);

/** Lists the paths of the SQLite database, its write-ahead log and its shared-memory index. */
export const listJournalFiles = (app) => ["", "-wal", "-shm"].map((suffix) => app.getPath(`journal.sqlite${suffix}`));

/** Kills the daemon and removes its journal. */
export async function deleteJournal(app) {
  await app.kill();
  for (const file of listJournalFiles(app)) rmSync(file, { force: true });
}
