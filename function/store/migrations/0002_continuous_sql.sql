-- The tables that a pipeline's statements have made, for results or for state.
CREATE TABLE sluice.made_tables (
  pipeline  text NOT NULL,
  statement text NOT NULL, -- the name that it defines
  name      text NOT NULL, -- as SQL spells it
  meaning   text NOT NULL, -- a digest of the statements that its rows depend on
  shape     text NOT NULL, -- a digest of its definition
  PRIMARY KEY (pipeline, name)
);

-- Event time. Fixtures have a clock of their own.
CREATE TABLE sluice.clocks (
  pipeline text    NOT NULL,
  fixture  boolean NOT NULL,
  clock    jsonb   NOT NULL,
  PRIMARY KEY (pipeline, fixture)
) WITH (fillfactor = 20);

CREATE FUNCTION sluice.time_of(micros jsonb) RETURNS timestamp LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN abs(micros::numeric) < 1e18 THEN timestamp 'epoch' + micros::bigint * interval '1 microsecond' END
$$;

CREATE VIEW sluice.watermarks AS
SELECT pipeline, stream.key AS stream, part.key AS partition, sluice.time_of(part.value -> 'newest') AS newest_event,
  (part.value -> 'quiet')::bigint * interval '1 microsecond' AS quiet_for
FROM sluice.clocks, jsonb_each(clock -> 'partitions') AS stream, jsonb_each(stream.value) AS part
WHERE NOT fixture;

CREATE VIEW sluice.closed_through AS
SELECT pipeline, key AS statement, sluice.time_of(value -> 'closed_through') AS closed_through
FROM sluice.clocks, jsonb_each(clock -> 'statements')
WHERE NOT fixture;

-- Records that a window or a join left out. They went through every other statement.
CREATE TABLE sluice.late_records (
  pipeline    text        NOT NULL,
  statement   text        NOT NULL,
  fixture     boolean     NOT NULL,
  topic       text,
  partition   int,
  "offset"    bigint,
  message_id  text,
  event_time  timestamp   NOT NULL,
  watermark   timestamp   NOT NULL,
  recorded_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON sluice.late_records (pipeline, recorded_at);

-- Statements on a batch run for milliseconds on rows that are mostly cached. By
-- default the planner would compile them, start workers for them, or scan a large
-- table to spare a few thousand lookups. The settings end with the transaction.
CREATE FUNCTION sluice.tune_planner() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true),
    set_config('random_page_cost', '0.05', true), set_config('seq_page_cost', '0.05', true),
    set_config('work_mem', greatest(pg_size_bytes(current_setting('work_mem')) / 1024, 32768)::text, true);
END $$;
