"""The best plain Python subscriber: confluent-kafka in batches."""

import os

from confluent_kafka import Consumer
from scoring import Scorer


def main() -> None:
    scorer = Scorer()
    consumer = Consumer(
        {
            "bootstrap.servers": os.environ["SLUICE_BROKERS"],
            "group.id": os.environ["SLUICE_GROUP"],
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.queue.backoff.ms": 5,
        }
    )
    consumer.subscribe([os.environ["TOPIC"]])
    wait = float(os.environ.get("WAIT", "0.05"))
    while True:
        if messages := consumer.consume(5000, wait):
            scorer.store_values([message.value() for message in messages])
            consumer.commit(asynchronous=True)


if __name__ == "__main__":
    main()
