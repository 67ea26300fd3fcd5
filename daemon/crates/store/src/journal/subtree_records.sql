-- The newest ?2 records before ?1, of the types ?3, that the subtree ?5 made and that ?4 may see.
-- It takes the newest of each node from the index, so a subtree with few records needs no full table scan.
-- `/` follows `.`, so such a range holds exactly the paths below a path.
WITH RECURSIVE actors (path) AS (
    SELECT ?5
    UNION ALL
    SELECT (SELECT min(actor) FROM records WHERE actor > max(path, ?5 || '.') AND actor < ?5 || '/')
    FROM actors WHERE path IS NOT NULL
)
SELECT seq, type, actor, body FROM records WHERE seq IN (
    SELECT candidate.seq FROM actors CROSS JOIN json_each(?3) AS requested CROSS JOIN records AS candidate
    WHERE candidate.seq IN (
        SELECT seq FROM records INDEXED BY records_by_actor
        WHERE actor = actors.path AND type = requested.value AND seq < ?1
            AND (?4 IN ('', scope) OR scope > ?4 || '.' AND scope < ?4 || '/')
        ORDER BY seq DESC LIMIT ?2
    )
    ORDER BY 1 DESC LIMIT ?2
)
ORDER BY seq DESC
