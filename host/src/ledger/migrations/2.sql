-- What a server needs: paging, uploads, schedules and notices.

DROP INDEX runs_by_namespace;
CREATE INDEX runs_by_namespace ON runs (namespace, seq) WHERE deleted IS NULL;
CREATE INDEX runs_open ON runs (status, namespace, seq) WHERE status <> 'succeeded' AND deleted IS NULL;
DROP INDEX events_by_run;
CREATE INDEX events_by_run ON events (run, id);
CREATE INDEX audit_words ON audit (seq)
    WHERE action IN ('module-add', 'tool-add', 'pin-set', 'policy-accept', 'policy-remember');

-- The bytes of a file, in parts. Its owner is a path such as upload/ID.
CREATE TABLE blobs (
    owner TEXT NOT NULL,
    part  INTEGER NOT NULL,
    data  BLOB NOT NULL,
    PRIMARY KEY (owner, part)
) STRICT;

CREATE TABLE uploads (
    id         TEXT PRIMARY KEY,
    namespace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    size       INTEGER NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX uploads_by_namespace ON uploads (namespace);
CREATE INDEX uploads_by_age ON uploads (created_at);

CREATE TABLE schedules (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    added_by  TEXT NOT NULL,
    next_at   INTEGER,             -- the first tick that has not been dealt with
    last_run  INTEGER,
    last_note TEXT,                -- why the last tick started no run
    rule      TEXT NOT NULL,
    inputs    TEXT NOT NULL,
    plan      TEXT NOT NULL,
    UNIQUE (namespace, name)
) STRICT;
CREATE INDEX schedules_by_tick ON schedules (next_at);

-- Runs that have come to need a person, until a webhook has been told.
CREATE TABLE notices (
    run     INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,      -- grows with each further need
    tries   INTEGER NOT NULL,
    due_at  INTEGER NOT NULL
) STRICT;
CREATE INDEX notices_by_due ON notices (due_at);
