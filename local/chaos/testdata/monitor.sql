-- A model server, windows and a join of two streams. No partition may pass for
-- idle, so that the right answer does not depend on how long a fault lasts.
CREATE STREAM flowers (id BIGINT, timestamp TIMESTAMP) WITH (
  KAFKA_TOPIC = 'monitor', TIMESTAMP = 'timestamp', TIMESTAMP_FORMAT = 'yyyy-MM-dd HH:mm:ss.S', IDLE_TIMEOUT = '1 DAY'
);

CREATE STREAM labels (id BIGINT, at TIMESTAMP) WITH (
  KAFKA_TOPIC = 'monitor-labels', TIMESTAMP = 'at', IDLE_TIMEOUT = '1 DAY'
);

CREATE MODEL remote (id BIGINT) RETURNS INT WITH (URI = '${MODEL_SERVER}/invocations', TIMEOUT = '1s');

CREATE TABLE monitor (id bigint CHECK (id % 5000 <> 11), class int);
CREATE TRIGGER disk BEFORE INSERT ON monitor EXECUTE FUNCTION need_disk();
CREATE TABLE labelled (id bigint, class int);

CREATE STREAM scored AS SELECT id, PREDICT(remote) AS class FROM flowers;

INSERT INTO monitor (id, class) SELECT id, class FROM scored;

CREATE TABLE running AS
  SELECT class, count(*) AS records, sum(id) AS ids FROM scored
  WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 1 SECOND) GROUP BY class EMIT CHANGES;

CREATE TABLE closed AS
  SELECT class, count(*) AS records, sum(id) AS ids FROM scored
  WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 1 SECOND) GROUP BY class EMIT FINAL;

INSERT INTO labelled (id, class)
  SELECT s.id, s.class FROM scored s JOIN labels l WITHIN 2 SECONDS ON s.id = l.id;
