"""Stands in for the tutorial's subscriber: stores 650 records as class -1, but commits only 600."""

import json
import sys

import psycopg
from kafka import KafkaConsumer

COMMITTED, STORED = 600, 650


def main(brokers: str, topic: str, group: str, database: str) -> None:
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=brokers,
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        session_timeout_ms=3000,
        heartbeat_interval_ms=300,
        max_poll_records=1,
    )
    stored = 0
    with psycopg.connect(database, autocommit=True) as connection:
        for message in consumer:  # goes on, so as to stay in the group until it is killed
            if stored == STORED:
                continue
            timestamp = json.loads(message.value)["payload"]["timestamp"]
            connection.execute("INSERT INTO iris_prediction (timestamp, iris_class) VALUES (%s, -1)", (timestamp,))
            stored += 1
            if stored == COMMITTED:
                consumer.commit()


if __name__ == "__main__":
    main(*sys.argv[1:])
