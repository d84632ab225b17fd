"""kafka-python at the other end of `sluice produce` and `sluice consume`."""

import sys
from contextlib import ExitStack
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer


def produce(brokers: str, file: Path, topics: list[str]) -> None:
    """Sends each line to every topic, with its first word as the key."""
    producer = KafkaProducer(bootstrap_servers=brokers, acks="all", linger_ms=5, batch_size=1 << 18)
    with file.open("rb") as lines:
        for line in lines:
            value = line.rstrip(b"\n")
            for topic in topics:
                producer.send(topic, value, key=value.split(b" ", 1)[0])
    producer.close()


def consume(brokers: str, folder: Path, count: int, topics: list[str]) -> None:
    """Writes the first count records to a file a topic."""
    consumer = KafkaConsumer(*topics, bootstrap_servers=brokers, auto_offset_reset="earliest", max_poll_records=10_000)
    with ExitStack() as stack:
        files = {topic: stack.enter_context((folder / f"{topic}.txt").open("wb")) for topic in topics}
        while count > 0:
            for partition, records in consumer.poll(timeout_ms=1000).items():
                files[partition.topic].writelines(record.value + b"\n" for record in records)
                count -= len(records)
    consumer.close()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["produce", brokers, file, *topics]:
            produce(brokers, Path(file), topics)
        case ["consume", brokers, folder, count, *topics]:
            consume(brokers, Path(folder), int(count), topics)
        case _:
            sys.exit("usage: produce BROKERS FILE TOPIC... | consume BROKERS FOLDER COUNT TOPIC...")
