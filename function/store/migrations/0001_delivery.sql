CREATE TABLE sluice.pipelines (
  name       text PRIMARY KEY,
  sources    text[] NOT NULL,
  tables     text[] NOT NULL,
  statements text[] NOT NULL -- hashes of the plain DDL that has been run
);

-- One row for each partition that a pipeline reads. A batch locks it.
CREATE TABLE sluice.partitions (
  id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  pipeline     text NOT NULL,
  topic        text NOT NULL,
  partition    int NOT NULL,
  fixture      boolean NOT NULL,
  topic_id     text NOT NULL, -- the latest seen; '' if unknown
  stored       bigint NOT NULL DEFAULT 0,
  dead_letters bigint NOT NULL DEFAULT 0,
  skipped      bigint NOT NULL DEFAULT 0,
  dead_share   real NOT NULL DEFAULT 0, -- of about the last thousand records
  updated_at   timestamptz NOT NULL DEFAULT now(),
  UNIQUE (pipeline, topic, partition, fixture)
) WITH (fillfactor = 50);

-- The settled offsets [start_offset, end_offset). Times are in milliseconds.
CREATE TABLE sluice.progress (
  partition_id bigint NOT NULL REFERENCES sluice.partitions ON DELETE CASCADE,
  topic_id     text NOT NULL,
  start_offset bigint NOT NULL,
  end_offset   bigint NOT NULL,
  newest_ms    bigint NOT NULL,
  first_offset bigint NOT NULL,
  first_ms     bigint NOT NULL,
  opened_ms    bigint NOT NULL,
  PRIMARY KEY (partition_id, topic_id, start_offset)
) WITH (fillfactor = 50);

-- The settled messages of a source that has no offsets.
CREATE TABLE sluice.message_ids (
  partition_id bigint NOT NULL,
  seen_at      timestamptz NOT NULL DEFAULT now(),
  id           bytea NOT NULL,
  PRIMARY KEY (partition_id, id)
);
CREATE INDEX ON sluice.message_ids (partition_id, seen_at);

CREATE TABLE sluice.dead_letters (
  id           bigint GENERATED ALWAYS AS IDENTITY,
  pipeline     text NOT NULL,
  topic        text NOT NULL,
  partition    int NOT NULL,
  "offset"     bigint NOT NULL,
  stage        text NOT NULL,
  reason       text NOT NULL,
  key          bytea,
  value        bytea,
  headers      json,
  timestamp_ms bigint NOT NULL,
  message_id   text NOT NULL,
  fixture      boolean NOT NULL,
  created_at   timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (pipeline, id)
);

-- What every batch runs is in functions: their plans are cached without named
-- statements, and their settings end with the call, so poolers need not pin.

CREATE FUNCTION sluice.lock_pipeline(class int, key int, exclusive boolean) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
BEGIN
  IF exclusive THEN
    PERFORM pg_advisory_xact_lock(class, key);
  ELSE
    PERFORM pg_advisory_xact_lock_shared(class, key);
  END IF;
END $$;

-- Locks a partition, and returns the ranges that touch [_from, _to] along with
-- the first three, which say where to resume and whether old gaps are due.
CREATE FUNCTION sluice.claim_partition(
  _pipeline text, _topic text, _partition int, _fixture boolean, _topic_id text, _from bigint, _to bigint,
  OUT _id bigint, OUT _previous_topic_id text, OUT _ranges json
) LANGUAGE plpgsql SET lock_timeout = '2s' SET enable_seqscan = off AS $$
BEGIN
  LOOP
    SELECT id, topic_id INTO _id, _previous_topic_id FROM sluice.partitions
    WHERE (pipeline, topic, partition, fixture) = (_pipeline, _topic, _partition, _fixture) FOR NO KEY UPDATE;
    EXIT WHEN FOUND;
    INSERT INTO sluice.partitions (pipeline, topic, partition, fixture, topic_id)
    VALUES (_pipeline, _topic, _partition, _fixture, _topic_id) ON CONFLICT DO NOTHING;
  END LOOP;
  IF _topic_id = '' THEN
    _topic_id := _previous_topic_id;
  ELSIF _previous_topic_id = '' THEN
    -- What Lambda stored without an id is the latest word on this topic.
    DELETE FROM sluice.progress WHERE partition_id = _id AND topic_id = _topic_id;
    UPDATE sluice.progress SET topic_id = _topic_id WHERE partition_id = _id AND topic_id = '';
  END IF;
  WITH log AS NOT MATERIALIZED (SELECT * FROM sluice.progress WHERE partition_id = _id AND topic_id = _topic_id)
  SELECT coalesce(json_agg(near ORDER BY start_offset), '[]') INTO _ranges FROM (
    (SELECT * FROM log ORDER BY start_offset LIMIT 3) UNION
    (SELECT * FROM log WHERE start_offset < _from ORDER BY start_offset DESC LIMIT 1) UNION
    (SELECT * FROM log WHERE start_offset BETWEEN _from AND _to)
  ) near;
END $$;

-- Drops the ranges that start at _gone (all of them if null) and writes _ranges.
CREATE FUNCTION sluice.settle_partition(
  _id bigint, _topic_id text, _gone bigint[], _ranges json, _stored bigint, _dead_letters bigint, _skipped bigint
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  UPDATE sluice.partitions SET topic_id = _topic_id, updated_at = now(),
    stored = stored + _stored, dead_letters = dead_letters + _dead_letters, skipped = skipped + _skipped,
    dead_share = round((dead_share::numeric * least(stored + dead_letters, 1000) + _dead_letters)
      / greatest(least(stored + dead_letters, 1000) + _stored + _dead_letters, 1), 6)
  WHERE id = _id;
  IF _gone IS NULL THEN
    DELETE FROM sluice.progress WHERE partition_id = _id AND topic_id = _topic_id;
  ELSIF _gone <> '{}' THEN
    DELETE FROM sluice.progress WHERE partition_id = _id AND topic_id = _topic_id AND start_offset = ANY (_gone);
  END IF;
  INSERT INTO sluice.progress
  SELECT _id, _topic_id, start_offset, end_offset, newest_ms, first_offset, first_ms, opened_ms
  FROM json_populate_recordset(NULL::sluice.progress, _ranges)
  ON CONFLICT (partition_id, topic_id, start_offset) DO UPDATE SET end_offset = excluded.end_offset,
    newest_ms = excluded.newest_ms, first_offset = excluded.first_offset, first_ms = excluded.first_ms;
END $$;

-- Binary COPY names no types, so a column altered to another type of the same
-- width would take the old bytes in silence.
CREATE FUNCTION sluice.expect_columns(_table regclass, _types oid[], _names name[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  FOR i IN 1 .. cardinality(_names) LOOP
    PERFORM FROM pg_attribute WHERE attrelid = _table AND attname = _names[i] AND atttypid = _types[i];
    IF NOT FOUND THEN
      RAISE object_not_in_prerequisite_state USING MESSAGE = format('column %s of %s has been altered', _names[i], _table);
    END IF;
  END LOOP;
END $$;
