"""kafka-python as a file producer and consumer: tools.py produce|consume BROKERS TOPIC FILE COUNT."""

import sys
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer


def produce(brokers: str, topic: str, path: Path) -> None:
    producer = KafkaProducer(bootstrap_servers=brokers, acks="all", linger_ms=20, batch_size=512 * 1024)
    with path.open("rb") as file:
        for line in file:
            producer.send(topic, line.rstrip(b"\n"))
    producer.close()


def consume(brokers: str, topic: str, path: Path, count: int) -> None:
    consumer = KafkaConsumer(
        topic, bootstrap_servers=brokers, auto_offset_reset="earliest", max_poll_records=10_000, check_crcs=False
    )
    with path.open("wb") as file:
        while count > 0:
            for messages in consumer.poll(1000).values():
                file.write(b"\n".join([message.value for message in messages]) + b"\n")
                count -= len(messages)


if __name__ == "__main__":
    action, brokers, topic, name, count = sys.argv[1:]
    if action == "produce":
        produce(brokers, topic, Path(name))
    else:
        consume(brokers, topic, Path(name), int(count))
