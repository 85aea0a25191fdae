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
    expires   INTEGER NOT NULL,     -- on the clock that stands still in suspend
    suspected INTEGER               -- when another worker first saw it expired
) STRICT;

CREATE TABLE runs (
    seq               INTEGER PRIMARY KEY AUTOINCREMENT,
    id                TEXT NOT NULL UNIQUE,
    plan              BLOB NOT NULL,
    status            TEXT NOT NULL,
    stop              TEXT,                        -- why it starts no further step
    undoes            INTEGER NOT NULL,            -- its finished steps are to be undone if it stops
    paused            INTEGER NOT NULL DEFAULT 0,
    dry               INTEGER NOT NULL,
    careful           INTEGER NOT NULL DEFAULT 0,  -- no step starts ahead of its claim
    recount           INTEGER NOT NULL DEFAULT 0,  -- edited or undone since its steps' states were worked out
    edited_unapproved INTEGER NOT NULL DEFAULT 0,  -- what a person was shown may be out of date
    approved_until    INTEGER,
    deadline          INTEGER,                     -- steady
    deadline_at       INTEGER,
    deleted           INTEGER,                     -- once it is: whether it had made effects
    caller            INTEGER,                     -- the worker that is to report the success, until it has
    created_at        INTEGER NOT NULL,
    updated_at        INTEGER NOT NULL,
    namespace         TEXT NOT NULL,
    name              TEXT NOT NULL,
    submitted_by      TEXT NOT NULL,
    identity          BLOB NOT NULL,               -- of namespace, name and inputs
    key               TEXT,
    key_binding       BLOB,                        -- of the plan and inputs that the key was first used with
    tags              TEXT NOT NULL,
    files             TEXT NOT NULL,               -- the digests of its input files
    asks              TEXT,                        -- the grants that wait for a person
    error             TEXT,
    approved          TEXT,                        -- the grants that a person approved
    inputs            TEXT NOT NULL
) STRICT;
CREATE INDEX runs_by_identity ON runs (identity);
CREATE INDEX runs_by_namespace ON runs (namespace) WHERE deleted IS NULL;
CREATE INDEX runs_by_plan ON runs (plan) WHERE deleted IS NULL;
CREATE INDEX runs_by_deadline ON runs (deadline) WHERE deadline IS NOT NULL;
CREATE UNIQUE INDEX runs_by_key ON runs (namespace, key) WHERE key IS NOT NULL;

-- A step gets its row when the first step that it needs is done. Items and undos have rows too.
CREATE TABLE steps (
    id          INTEGER PRIMARY KEY,         -- run * 2^24 + position
    run         INTEGER NOT NULL,
    node        INTEGER NOT NULL,            -- position in the plan
    item        INTEGER,
    undoes      INTEGER,                     -- the row that this one compensates for
    status      TEXT NOT NULL,
    kept        TEXT,                        -- its result stands: the state that it has once it is reached
    unmet       INTEGER NOT NULL DEFAULT 0,  -- its needs, and later its items
    due         INTEGER NOT NULL DEFAULT 0,  -- steady
    fence       INTEGER NOT NULL DEFAULT 0,
    attempts    INTEGER NOT NULL DEFAULT 0,
    failures    INTEGER NOT NULL DEFAULT 0,  -- since a person last retried it
    restarts    INTEGER NOT NULL DEFAULT 0,  -- for files that no step changed
    round       INTEGER NOT NULL DEFAULT 0,
    round_base  INTEGER NOT NULL DEFAULT 0,  -- its round when a person last retried it
    finishing   INTEGER NOT NULL DEFAULT 0,  -- it replays only so that it can be undone
    finished    INTEGER,                     -- its place among those still to be undone
    attempt     BLOB,
    owner       INTEGER,
    started_at  INTEGER,
    wake        INTEGER,                     -- steady
    wake_at     INTEGER,
    journal     INTEGER,
    waits_for   INTEGER,                     -- the step that has reserved a path that it changes
    reused_from INTEGER,
    throttle    TEXT,                        -- of which it has a lane, or waits for one
    retired     TEXT,                        -- the journals of earlier rounds, and of work that was undone
    progress    TEXT,
    error       TEXT,
    metrics     TEXT,
    gate        TEXT,
    files       TEXT,
    data        TEXT,                        -- its item
    previous    TEXT,                        -- the last round's result, or the output that it undoes
    output      TEXT
) STRICT;
CREATE INDEX steps_open ON steps (status, run, due) WHERE status <> 'succeeded';
CREATE INDEX steps_due ON steps (due) WHERE status IN ('pending', 'sleeping');
CREATE INDEX steps_by_journal ON steps (journal, status) WHERE journal IS NOT NULL;
CREATE INDEX steps_by_throttle ON steps (throttle, status, due) WHERE throttle IS NOT NULL;
CREATE INDEX steps_to_undo ON steps (run, finished) WHERE finished IS NOT NULL;
CREATE INDEX items ON steps (run, node, item) WHERE item IS NOT NULL AND undoes IS NULL;
CREATE INDEX undos ON steps (run, status) WHERE undoes IS NOT NULL;

-- A journal belongs to one step or, if it has a key, to every step that uses the key.
CREATE TABLE journals (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    nonce        BLOB NOT NULL,
    namespace    TEXT NOT NULL,
    key          TEXT,
    binding      BLOB,
    performed_by INTEGER,
    in_workspace INTEGER NOT NULL DEFAULT 0,  -- part of its result is in that run's workspace
    output       TEXT,
    metrics      TEXT NOT NULL DEFAULT '{}'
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
    waived      INTEGER NOT NULL DEFAULT 0,  -- a person let its step go on without replaying it
    approved_until INTEGER,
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

CREATE TABLE signals (
    id       INTEGER PRIMARY KEY,
    run      INTEGER NOT NULL,
    name     TEXT NOT NULL,
    key      TEXT,
    taken_by TEXT,
    data     TEXT NOT NULL
) STRICT;
CREATE INDEX signals_by_run ON signals (run, name, key);

CREATE TABLE paces (name TEXT PRIMARY KEY, next INTEGER NOT NULL, promised INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE halts (digest BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
CREATE TABLE tokens (name TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE, token TEXT NOT NULL) STRICT;

CREATE TABLE metrics (
    run   INTEGER NOT NULL,
    name  TEXT NOT NULL,
    rank  INTEGER NOT NULL,  -- of the step that reported it
    value REAL NOT NULL,
    PRIMARY KEY (run, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE metric_registry (
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    metric    TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    seq       INTEGER PRIMARY KEY,
    at        INTEGER NOT NULL,
    hash      BLOB NOT NULL,
    actor     TEXT NOT NULL,
    namespace TEXT NOT NULL,
    action    TEXT NOT NULL,
    subject   TEXT NOT NULL,
    detail    TEXT NOT NULL
) STRICT;

-- Each plan that a state file of `stepwell check` has held. The last row of a path is the one that counts.
CREATE TABLE sequences (
    seq       INTEGER PRIMARY KEY AUTOINCREMENT,
    run       TEXT NOT NULL UNIQUE,   -- the id of a run that may not exist yet, or any more
    namespace TEXT NOT NULL,
    path      TEXT NOT NULL,
    record    TEXT NOT NULL
) STRICT;
CREATE INDEX sequences_by_path ON sequences (namespace, path);

CREATE TABLE sequence_versions (
    sequence    INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    PRIMARY KEY (sequence, fingerprint)
) STRICT, WITHOUT ROWID;
