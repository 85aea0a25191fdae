-- What PostgreSQL has beside the migrations' tables.
CREATE SCHEMA IF NOT EXISTS stepwell;
CREATE TABLE format (version BIGINT NOT NULL);
INSERT INTO format VALUES (0);

-- `steady` advances as the server's clock does, and never goes back with it.
CREATE TABLE clock (one BOOLEAN PRIMARY KEY, wall BIGINT NOT NULL, steady BIGINT NOT NULL);
INSERT INTO clock VALUES (TRUE, extract(epoch FROM clock_timestamp()) * 1000, 0);

-- The last commit of each process, for when its answer is lost.
CREATE TABLE commits (writer TEXT PRIMARY KEY, serial BIGINT NOT NULL, wall BIGINT NOT NULL);
