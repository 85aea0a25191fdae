-- Rows are keyed by sequence, never by random id, so that one commit touches few pages.
-- Columns named *_at are milliseconds since 1970. Those marked "steady" count from the machine's start.
-- A column that can be large comes last, so that reading the others does not page through it.

CREATE TABLE modules (
    digest     BLOB PRIMARY KEY,
    kind       TEXT NOT NULL,
    size       INTEGER NOT NULL,
    added_at   INTEGER NOT NULL,
    revoked_at INTEGER,
    builtin    INTEGER NOT NULL DEFAULT 0,
    imports    TEXT NOT NULL,
    manifest   TEXT NOT NULL
) STRICT;

-- Every name that a digest has had. A name leads to its latest row.
CREATE TABLE module_names (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    name   TEXT NOT NULL,
    digest BLOB NOT NULL,
    UNIQUE (name, digest)
) STRICT;

CREATE TABLE plans (
    digest      BLOB PRIMARY KEY,   -- of text and pins
    text_digest BLOB NOT NULL,
    pins        TEXT NOT NULL,
    text        TEXT NOT NULL
) STRICT;

-- A worker is alive while it holds the lock on workers/<id>. Ids are never reused.
CREATE TABLE workers (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    pid       INTEGER NOT NULL,
    expires   INTEGER NOT NULL,     -- steady
    suspected INTEGER               -- steady: when another worker first saw it expired
) STRICT;

CREATE TABLE runs (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    namespace   TEXT NOT NULL,
    name        TEXT NOT NULL,
    plan        BLOB NOT NULL,
    identity    BLOB NOT NULL,      -- of namespace, name and inputs
    key         TEXT,
    key_binding BLOB,               -- of the plan and inputs that the key was first used with
    status      TEXT NOT NULL,
    careful     INTEGER NOT NULL DEFAULT 0,  -- recovered or edited: no step starts ahead of its claim
    caller      INTEGER,            -- the worker that is to report the success, until it has
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    error       TEXT,
    approved    TEXT,               -- the grants that a person approved
    asks        TEXT,               -- the grants that wait for a person
    files       TEXT NOT NULL,      -- the digests of its input files
    inputs      TEXT NOT NULL
) STRICT;
CREATE INDEX runs_by_identity ON runs (identity);
CREATE INDEX runs_by_namespace ON runs (namespace);
CREATE UNIQUE INDEX runs_by_key ON runs (namespace, key) WHERE key IS NOT NULL;

-- A step gets its row when the first step that it needs succeeds. Until the last one has, it is 'blocked'.
CREATE TABLE steps (
    id          INTEGER PRIMARY KEY,         -- run * 2^24 + position in the plan
    run         INTEGER NOT NULL,
    status      TEXT NOT NULL,
    unmet       INTEGER NOT NULL DEFAULT 0,
    due         INTEGER NOT NULL DEFAULT 0,  -- steady
    queued      INTEGER NOT NULL DEFAULT 0,  -- steady: in the future only after a reboot
    fence       INTEGER NOT NULL DEFAULT 0,
    attempts    INTEGER NOT NULL DEFAULT 0,
    failures    INTEGER NOT NULL DEFAULT 0,  -- since a person last retried it
    attempt     BLOB,
    owner       INTEGER,
    started_at  INTEGER,
    journal     INTEGER,
    waits_for   INTEGER,                     -- the step that has reserved a path that it changes
    reused_from INTEGER,
    progress    TEXT,
    error       TEXT,
    metrics     TEXT,
    files       TEXT,
    output      TEXT
) STRICT;
CREATE INDEX steps_open ON steps (status, run, due) WHERE status <> 'succeeded';
CREATE INDEX steps_due ON steps (due) WHERE status = 'pending';
CREATE INDEX steps_by_journal ON steps (journal, status) WHERE journal IS NOT NULL;

-- A journal belongs to one step or, if it has a key, to every step that uses the key.
CREATE TABLE journals (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    nonce        BLOB NOT NULL,
    namespace    TEXT NOT NULL,
    key          TEXT,
    binding      BLOB,
    performed_by INTEGER,
    output       TEXT
) STRICT;
CREATE UNIQUE INDEX journals_by_key ON journals (namespace, key) WHERE key IS NOT NULL;

CREATE TABLE observations (
    journal INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    data    BLOB NOT NULL,
    PRIMARY KEY (journal, segment)
) STRICT;

CREATE TABLE effects (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    journal     INTEGER NOT NULL,
    run         INTEGER NOT NULL,   -- that first sent it
    attempt     BLOB NOT NULL,
    call_id     BLOB NOT NULL,
    segment     INTEGER NOT NULL,   -- the last of the observations that led up to it
    status      TEXT NOT NULL,
    sends       INTEGER NOT NULL,
    sender      INTEGER NOT NULL,
    sent_at     INTEGER NOT NULL,
    sent        INTEGER NOT NULL,   -- steady
    resend_for  INTEGER,            -- milliseconds after it was first sent
    summary     TEXT NOT NULL,
    note        TEXT,
    key_header  TEXT,
    key_value   TEXT,
    call        BLOB NOT NULL,
    answer      BLOB
) STRICT;
CREATE INDEX effects_by_journal ON effects (journal, status);
CREATE INDEX effects_by_run ON effects (run, status);

-- What happened in a run, in order: attempts that ended, log text, denials.
CREATE TABLE events (
    id    INTEGER PRIMARY KEY,
    run   INTEGER NOT NULL,
    step  TEXT NOT NULL,
    fence INTEGER NOT NULL,
    at    INTEGER NOT NULL,
    kind  TEXT NOT NULL,
    data  ANY NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run);

CREATE TABLE reservations (
    path  TEXT PRIMARY KEY,
    step  INTEGER NOT NULL,
    owner INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX reservations_by_step ON reservations (step);

-- Hidden directories inside granted ones, where an attempt's new files wait. Once `committed` is set,
-- the step can only succeed.
CREATE TABLE staging (
    attempt   BLOB PRIMARY KEY,
    step      INTEGER NOT NULL,
    dirs      TEXT NOT NULL,
    committed TEXT
) STRICT;

CREATE TABLE tools (
    name TEXT PRIMARY KEY,
    tool TEXT NOT NULL
) STRICT;
