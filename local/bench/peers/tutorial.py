"""The tutorial's design: kafka-python, then a request and a commit for each record."""

import json
import os

import psycopg
import requests
from kafka import KafkaConsumer
from scoring import FEATURES, padded


def main() -> None:
    database = psycopg.connect(os.environ["DATABASE_URL"])
    consumer = KafkaConsumer(
        os.environ["TOPIC"],
        bootstrap_servers=os.environ["SLUICE_BROKERS"],
        group_id=os.environ["SLUICE_GROUP"],
        auto_offset_reset="earliest",
    )
    for message in consumer:
        record = json.loads(message.value)["payload"]
        answer = requests.post(os.environ["MODEL_URI"], json={name: record[name] for name in FEATURES}, timeout=60)
        database.execute(
            "INSERT INTO iris_prediction (timestamp, iris_class) VALUES (%s, %s)",
            (padded(record["timestamp"]), answer.json()["iris_class"]),
        )
        database.commit()


if __name__ == "__main__":
    main()
