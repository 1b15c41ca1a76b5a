-- History format 1. Times are seconds since 1970, by the flows' own clock, and an hour is such a time over 3600.

CREATE TABLE sensors (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,            -- its source, as the checkpoint knows it
    name TEXT NOT NULL,
    saved_part INTEGER NOT NULL DEFAULT 0, -- the last part that a checkpoint is known to cover
    saved_until REAL NOT NULL DEFAULT -1   -- and the flows' time then
);

CREATE TABLE hosts (
    id INTEGER PRIMARY KEY,
    address TEXT NOT NULL,               -- or 'outside' or 'others'
    sensor INTEGER NOT NULL,
    segment TEXT NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    UNIQUE (address, sensor, segment)
);

CREATE TABLE destinations (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,           -- or else the address; '' for the flows that were folded
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL
);
CREATE INDEX by_ending ON destinations (substr(name, -8));

-- Where each name was reached.
CREATE TABLE addresses (
    destination INTEGER NOT NULL,
    address TEXT NOT NULL,
    last_seen INTEGER NOT NULL,
    PRIMARY KEY (destination, address)
) WITHOUT ROWID;
CREATE INDEX by_address ON addresses (address);

-- User agents, issuers and fingerprints. A conversation may outlast its text, so no id is given out again.
CREATE TABLE texts (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL UNIQUE, last_seen INTEGER NOT NULL);

CREATE TABLE conversations (
    destination INTEGER NOT NULL,
    host INTEGER NOT NULL,
    port INTEGER NOT NULL,
    proto INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    address TEXT NOT NULL,               -- this and the next three are the latest known
    proxied INTEGER NOT NULL,
    agent INTEGER,
    fingerprint INTEGER,
    score INTEGER NOT NULL,              -- the flow model's highest, and the beacon model's latest, in percent
    belief INTEGER NOT NULL,
    flow_doubt INTEGER NOT NULL,         -- why each judge last held back, as in nidplug/alerts/doubts.py, or 0
    beacon_doubt INTEGER NOT NULL,
    upload_doubt INTEGER NOT NULL,
    PRIMARY KEY (destination, host, port, proto)
) WITHOUT ROWID;

-- The hour leads the key, so that writing touches one end of the table, and dropping frees whole pages at the other.
CREATE TABLE hours (
    hour INTEGER NOT NULL,
    host INTEGER NOT NULL,
    destination INTEGER NOT NULL,
    port INTEGER NOT NULL,
    proto INTEGER NOT NULL,
    part INTEGER NOT NULL,               -- a conversation's hour may be in several, to be added up
    flows INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    sent INTEGER NOT NULL,
    received INTEGER NOT NULL,
    milliseconds INTEGER NOT NULL,
    first INTEGER NOT NULL,              -- these two in seconds from the hour's start
    last INTEGER NOT NULL,
    PRIMARY KEY (hour, host, destination, port, proto, part)
) WITHOUT ROWID;

-- The hours that there are. `hour IN (SELECT hour FROM periods)` lets a query seek a host in each.
CREATE TABLE periods (
    hour INTEGER NOT NULL,
    sensor INTEGER NOT NULL,
    last_part INTEGER NOT NULL,
    PRIMARY KEY (hour, sensor)
) WITHOUT ROWID;

CREATE TABLE incidents (
    id TEXT NOT NULL,
    status INTEGER NOT NULL,             -- 1 for an alert, 0 for a lead, -1 if allowlisted; they may share an id
    label TEXT NOT NULL,
    behaviour TEXT NOT NULL,
    score REAL NOT NULL,
    sensor TEXT,
    host TEXT NOT NULL,                  -- whom it is about
    src TEXT,
    dst TEXT,
    name TEXT,
    first_ts REAL NOT NULL,
    last_ts REAL NOT NULL,
    alert TEXT NOT NULL,                 -- its latest state, as JSON
    UNIQUE (id, status)
);
CREATE INDEX by_time ON incidents (last_ts);
CREATE INDEX by_src ON incidents (src);
CREATE INDEX by_rank ON incidents (score, status, label, behaviour, sensor, host, first_ts, last_ts, id, src);
CREATE INDEX by_host ON incidents (host);

-- Where each incident went: its peers, and a row of nulls if it has more than those.
CREATE TABLE peers (
    id TEXT NOT NULL,
    status INTEGER NOT NULL,
    dst TEXT,
    name TEXT,
    port INTEGER,
    proto TEXT,
    first_ts REAL
);
CREATE INDEX by_incident ON peers (id, status);
CREATE INDEX by_dst ON peers (dst);
CREATE INDEX by_name ON peers (name) WHERE name IS NOT NULL;
CREATE TRIGGER forget AFTER DELETE ON incidents
BEGIN DELETE FROM peers WHERE id = old.id AND status = old.status; END;
