"""Spark Structured Streaming at its quickest on one machine, from Kafka to PostgreSQL.

The query first runs into scratch tables, to warm the JVM, and then for real.
"""

import json
import os
import tempfile
from pathlib import Path

import psycopg
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming import StreamingQuery

CORES = int(os.environ["CORES"])

# Each stream's JSON fields, and the one that holds its time.
STREAMS = {
    "payments": ("id BIGINT, customer STRING, amount INT", "paid_at"),
    "labels": ("payment BIGINT, fraud BOOLEAN", "labelled_at"),
}


def start_spark() -> SparkSession:
    settings = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        # Spark's own jars come first: the connector's dependencies hold an older Scala.
        "spark.driver.extraClassPath": f"{Path(pyspark.__file__).parent}/jars/*:{os.environ['CONNECTORS']}",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -Duser.timezone=UTC",
        "spark.local.dir": tempfile.mkdtemp(dir="."),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": os.environ["SHUFFLE_PARTITIONS"],
        "spark.shuffle.compress": "false",
        # A batch without records only prunes state, unless results wait for the watermark.
        "spark.sql.streaming.noDataMicroBatches.enabled": os.environ["EMIT_FINAL"],
        # By default each checkpoint file gets two files of checksums, and its renaming forks readlink.
        "spark.sql.streaming.checkpoint.fileChecksum.enabled": "false",
        "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
        "spark.sql.streaming.checkpointFileManagerClass": (
            "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"
        ),
    }
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


class Run:
    """One run of the query, into the tables of one schema."""

    def __init__(self, spark: SparkSession, schema: str) -> None:
        self.spark, self.schema = spark, schema
        self.checkpoint = Path(tempfile.mkdtemp(dir=".")).absolute()
        self.batches = 0
        self.database = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True, options=f"-c search_path={schema}")
        info = self.database.info
        self.jdbc = {
            "url": f"jdbc:postgresql://{info.host}:{info.port}/{info.dbname}?reWriteBatchedInserts=true&sslmode=disable",
            "driver": "org.postgresql.Driver",
            "user": info.user,
            "password": info.password,
            "batchsize": "10000",
        }

    def start(self, prefix: str) -> StreamingQuery:
        """Starts on the topics, and with the batch size, of the variables that have this prefix."""
        for name, (fields, moment) in STREAMS.items():
            if topic := os.environ.get(prefix + name.upper()):
                records = self.spark.readStream.format("kafka").options(
                    subscribe=topic,
                    startingOffsets="earliest",
                    maxOffsetsPerTrigger=os.environ[prefix + "BATCH"],
                    **{"kafka.bootstrap.servers": os.environ["SLUICE_BROKERS"], "kafka.max.poll.records": "10000"},
                )
                rows = records.load().selectExpr(f"from_json(string(value), '{fields}, {moment} BIGINT') AS row")
                columns = [f"row.{field.split()[0]}" for field in fields.split(", ")]
                rows = rows.selectExpr(*columns, f"timestamp_millis(row.{moment}) AS {moment}")
                rows.withWatermark(moment, os.environ["GRACE"]).createOrReplaceTempView(name)
        # It is read for each batch, since sluice too sees a table's changes.
        self.spark.read.format("jdbc").load(dbtable="customers", **self.jdbc).createOrReplaceTempView("customers")
        writer = self.spark.sql(os.environ["QUERY"]).writeStream.outputMode(os.environ["OUTPUT_MODE"])
        return writer.foreachBatch(self.write).start(checkpointLocation=str(self.checkpoint))

    def write(self, rows: DataFrame, batch: int) -> None:
        """Spark's JDBC writer can only append, so an upsert goes by way of an unlogged table."""
        upsert = os.environ["UPSERT"]
        table = f"{self.schema}.{'staged' if upsert else 'result'}"
        rows.write.format("jdbc").save(mode="append", dbtable=table, **self.jdbc)
        self.database.execute(f"{upsert}; UPDATE progress SET records = {self.records_through(batch)}")
        self.batches += 1

    def records_through(self, batch: int) -> int:
        sources = (self.checkpoint / "offsets" / str(batch)).read_text().splitlines()[2:]
        return sum(sum(partitions.values()) for line in sources for partitions in json.loads(line).values())


def main() -> None:
    spark = start_spark()
    for _ in range(int(os.environ["WARM_PASSES"])):
        rehearsal = Run(spark, "warm")
        query = rehearsal.start("WARM_")
        while rehearsal.batches < int(os.environ["WARM_BATCHES"]):
            query.awaitTermination(1)  # raises what the query does
        query.stop()
        rehearsal.database.execute("TRUNCATE result, staged; CHECKPOINT")
        rehearsal.database.close()
    Run(spark, "public").start("").awaitTermination()


if __name__ == "__main__":
    main()
