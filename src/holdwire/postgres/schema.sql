-- Format 1 of the shared database. A blank line ends each statement.
-- Names are bytea because agents choose them, and text would refuse a NUL.

CREATE TABLE holdwire_meta (
    version integer NOT NULL,
    key bytea NOT NULL,  -- for fingerprints and encryption, itself encrypted under HOLDWIRE_KEY
    generation bytea NOT NULL  -- random, and replaced by each change that guards enforce
);

CREATE TABLE holdwire_items (
    position bigint GENERATED ALWAYS AS IDENTITY,
    collection bytea NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL
);

CREATE UNIQUE INDEX ON holdwire_items (collection, sha256(key));

CREATE TABLE holdwire_holds (
    position bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    id bytea PRIMARY KEY,
    digest bytea NOT NULL,
    agent bytea NOT NULL,
    session bytea NOT NULL,
    state bytea NOT NULL,
    expires double precision NOT NULL,
    closes double precision NOT NULL,
    value bytea NOT NULL,
    labels bytea[],
    call bytea
);

CREATE INDEX ON holdwire_holds (digest);

CREATE INDEX ON holdwire_holds (state, expires);

CREATE INDEX ON holdwire_holds (agent, state);

CREATE INDEX ON holdwire_holds (session);

CREATE INDEX ON holdwire_holds (closes, position);

CREATE INDEX ON holdwire_holds USING gin (labels);

-- A session's journal. A row that is `whole` replaces those before it.
CREATE TABLE holdwire_notes (
    session bytea,
    seq bigint,
    stamp bigint NOT NULL,  -- random, so that a database restored from a backup is noticed
    whole boolean NOT NULL,
    notes bytea NOT NULL,
    written timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (session, seq)
);

ALTER TABLE holdwire_notes ALTER notes SET STORAGE EXTERNAL /* what is encrypted does not compress */;

CREATE INDEX ON holdwire_notes (written) WHERE whole;

-- The last eight bytes of the name of each session that has existed, so that a missing journal is noticed.
CREATE TABLE holdwire_begun (session bytea PRIMARY KEY);

-- Records that are committed, and wait to be chained and signed.
CREATE TABLE holdwire_records (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    body bytea NOT NULL,
    mac bytea NOT NULL
);

CREATE TABLE holdwire_chains (name bytea PRIMARY KEY, head bytea NOT NULL);

-- Ledger lines that follow line `seq`, and end with the checkpoint `last`.
CREATE TABLE holdwire_lines (
    total bigint PRIMARY KEY,  -- bytes, in this row and all that ever came before it
    chain bytea NOT NULL,
    seq bigint NOT NULL,
    hash bytea NOT NULL,
    last bigint NOT NULL,
    lines bytea NOT NULL,
    UNIQUE (chain, last)
);

-- Take a lock until the transaction ends. A holder that has fallen silent, as behind a cut link, is ended.
CREATE FUNCTION holdwire_lock(name bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT pg_try_advisory_xact_lock(name) LOOP
        BEGIN
            PERFORM set_config('lock_timeout', '400ms', true);
            PERFORM pg_advisory_xact_lock(name);
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_stat_clear_snapshot();
            PERFORM pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = name
                AND datname = current_database() AND wait_event_type = 'Client'
                AND state_change < clock_timestamp() - interval '2.5 s';
        END;
    END LOOP;
END $$;
