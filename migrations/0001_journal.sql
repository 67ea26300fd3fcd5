-- Addresses, keys and hashes are raw bytes. Amounts are decimal text, since they can exceed 64 bits.
-- `scope` and `actor` are dotted node paths, empty for the root; a row is private to its scope and that node's
-- ancestors.

CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- The activity: operations, refusals, and chain events that no operation accounts for.
CREATE TABLE records (
    seq INTEGER PRIMARY KEY,
    type TEXT NOT NULL,
    operation_id BLOB UNIQUE,
    is_open INTEGER NOT NULL DEFAULT 0,
    block INTEGER,
    scope TEXT NOT NULL,
    actor TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX open_records ON records (seq) WHERE is_open;
CREATE INDEX records_by_actor ON records (actor, type, seq, scope);
CREATE INDEX records_by_type ON records (type) WHERE type <> 'operation';
CREATE INDEX records_by_block ON records (block) WHERE block IS NOT NULL;

CREATE TABLE contents (operation_id BLOB PRIMARY KEY, body BLOB NOT NULL);

CREATE TABLE approvals (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, operation_id BLOB NOT NULL);

-- The operator's transactions whose nonces are not final.
CREATE TABLE transactions (nonce INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- What left the vaults in the last day. `block` is set when no operation accounts for it.
CREATE TABLE outflows (time INTEGER NOT NULL, block INTEGER, vault BLOB NOT NULL, asset BLOB NOT NULL, amount TEXT NOT NULL);
CREATE INDEX outflows_by_time ON outflows (time);
CREATE INDEX foreign_outflows ON outflows (block) WHERE block IS NOT NULL;

CREATE TABLE gas_charges (branch BLOB PRIMARY KEY, wei TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE chain_events (
    block INTEGER NOT NULL,
    log_index INTEGER NOT NULL,
    key BLOB NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (block, log_index)
);
CREATE INDEX chain_events_by_key ON chain_events (key);

-- The one-use accounts that the logs show funded, each with that log. A stray one belongs to no operation, because the
-- journal was lost, and has not been seen empty yet.
CREATE TABLE pockets (address BLOB PRIMARY KEY, key BLOB NOT NULL, funding TEXT NOT NULL, is_stray INTEGER NOT NULL);
CREATE INDEX stray_pockets ON pockets (address) WHERE is_stray;

-- Payments by UTC day; day 0 holds the sum of all days, and the zero address a day's sum of all vaults.
CREATE TABLE totals (
    day INTEGER NOT NULL,
    vault BLOB NOT NULL,
    asset BLOB NOT NULL,
    amount TEXT NOT NULL,
    payments INTEGER NOT NULL,
    PRIMARY KEY (vault, day, asset)
) WITHOUT ROWID;

CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    type TEXT NOT NULL,
    scope TEXT NOT NULL,
    details TEXT NOT NULL
);

-- Only the SHA-256 of each node's token.
CREATE TABLE credentials (hash BLOB PRIMARY KEY, vault BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE workers (path TEXT PRIMARY KEY, body TEXT NOT NULL);

CREATE TABLE transcripts (seq INTEGER PRIMARY KEY, path TEXT NOT NULL, item TEXT NOT NULL);
CREATE INDEX transcripts_by_worker ON transcripts (path, seq);
