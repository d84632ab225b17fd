-- The main job. @ stands for the lane's name.
CREATE STREAM @_flowers (id BIGINT, sepal_length DOUBLE, sepal_width DOUBLE, petal_length DOUBLE, petal_width DOUBLE)
  WITH (KAFKA_TOPIC = '@');

CREATE MODEL iris (sepal_length DOUBLE, sepal_width DOUBLE, petal_length DOUBLE, petal_width DOUBLE)
  RETURNS INT WITH (URI = '${IRIS}');

CREATE TABLE @ (id bigint CHECK (id % 5000 <> 11), class int);
CREATE TRIGGER disk BEFORE INSERT ON @ EXECUTE FUNCTION need_disk();

INSERT INTO @ (id, class) SELECT id, PREDICT(iris) FROM @_flowers;
