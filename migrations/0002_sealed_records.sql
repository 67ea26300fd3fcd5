-- `version` is the format of a row's JSON. Rows of version 1 are rewritten when the journal is opened, since sealing
-- them needs the home's key; `PRAGMA user_version` is 2 once none is left in the file.
ALTER TABLE records ADD COLUMN version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE transactions ADD COLUMN version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE chain_events ADD COLUMN version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE workers ADD COLUMN version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE transcripts ADD COLUMN version INTEGER NOT NULL DEFAULT 1;

-- The headers and bodies of an open purchase's requests, encrypted.
ALTER TABLE records ADD COLUMN sealed_payloads BLOB;

-- The caller's operationKey, to find the descendant that used a key.
ALTER TABLE records ADD COLUMN operation_key TEXT;
UPDATE records SET operation_key = body ->> '$.claim.key' WHERE type = 'operation';
CREATE INDEX records_by_key ON records (operation_key) WHERE operation_key IS NOT NULL;

-- A credential whose vault is the zero address is a dashboard session. Times are Unix seconds.
ALTER TABLE credentials ADD COLUMN created_at INTEGER;
ALTER TABLE credentials ADD COLUMN expires_at INTEGER;

-- The cookies that one origin has given one vault, encrypted.
CREATE TABLE cookie_jars (vault BLOB NOT NULL, origin TEXT NOT NULL, sealed BLOB NOT NULL, PRIMARY KEY (vault, origin));
