-- Copies a real purchase and a real payment, each with its content, log and events. The copies have new keys, go to
-- the nodes in turn, and fill the last year evenly. The chain knows nothing of them.
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -1000000;
BEGIN;

CREATE TEMP TABLE originals AS
SELECT body ->> '$.claim.key' = 'payment-0' AS which, body ->> '$.claim.key' AS key, operation_id AS id, body, version
FROM records WHERE body ->> '$.claim.key' IN ('purchase-0', 'payment-0');

CREATE TEMP TABLE original_events AS
SELECT which, seq, type, details FROM events JOIN originals ON details ->> '$.operationKey' = key;

CREATE TEMP TABLE copies AS
WITH RECURSIVE counter (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counter, wanted WHERE n + 1 < copies)
SELECT n, n / nodes % 2 AS which, randomblob(32) AS id, 'copy-' || n AS key, path, vault,
    unixepoch() - (copies - n) * 365 * 86400 / copies AS time, iif(n / nodes % 2, 1, 10000) AS amount
FROM counter CROSS JOIN wanted CROSS JOIN nodes ON place = n % nodes;

CREATE TEMP VIEW spelled AS SELECT *, '0x' || lower(hex(id)) AS id_text, '0x' || lower(hex(vault)) AS vault_text FROM copies;

INSERT INTO records (type, operation_id, operation_key, version, scope, actor, body)
SELECT 'operation', copy.id, copy.key, version, '', path, json_set(body,
    '$.claim.id', id_text, '$.claim.key', copy.key, '$.claim.actor', path, '$.claim.vault', vault_text,
    '$.claim.created_at', time, '$.admission.spend.guard.key', id_text, '$.admission.spend.guard.account', vault_text)
FROM spelled AS copy CROSS JOIN originals USING (which);

INSERT INTO contents
SELECT copies.id, contents.body
FROM copies CROSS JOIN originals USING (which) CROSS JOIN contents ON operation_id = originals.id;

-- Block 1 is older than the tree, so no reorg takes these back and no real log has their place.
INSERT INTO chain_events (block, log_index, key, version, body)
SELECT 1, n, copy.id, log.version, json_set(log.body, '$.block', 1, '$.log_index', n, '$.time', time, '$.key', id_text, '$.vault', vault_text)
FROM spelled AS copy CROSS JOIN originals USING (which) CROSS JOIN chain_events AS log ON log.key = originals.id;

INSERT INTO events (time, type, scope, details)
SELECT time, type, '', json_set(details, '$.operationKey', key, '$.node', path)
FROM copies CROSS JOIN original_events USING (which);

-- The daemon forgets outflows after two days.
INSERT INTO outflows
SELECT time, NULL, vault, usdc, amount FROM copies, wanted WHERE time > unixepoch() - 2 * 86400;

INSERT INTO totals
SELECT day, vault, usdc, sum(amount), count(*)
FROM (
    SELECT time / 86400 AS day, vault, amount FROM copies
    UNION ALL SELECT 0, vault, amount FROM copies
    UNION ALL SELECT time / 86400, zeroblob(20), amount FROM copies
), wanted
GROUP BY day, vault
ON CONFLICT DO UPDATE SET amount = amount + excluded.amount, payments = payments + excluded.payments;

COMMIT;
PRAGMA journal_mode = WAL;
