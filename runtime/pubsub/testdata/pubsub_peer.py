"""Google's Python client, on the emulator that PUBSUB_EMULATOR_HOST names."""

import os
import sys
from queue import Queue

from google.auth.credentials import AnonymousCredentials
from google.cloud.pubsub_v1 import PublisherClient, SubscriberClient
from google.cloud.pubsub_v1.subscriber.message import Message


def publish(topic: str) -> None:
    """Publishes each line of stdin twice, as a publisher that retries would."""
    publisher = PublisherClient(credentials=AnonymousCredentials())
    lines = sys.stdin.buffer.read().splitlines()
    futures = [publisher.publish(topic, line, event=str(number)) for number, line in 2 * list(enumerate(lines))]
    for future in futures:
        future.result()


def subscribe(subscription: str, count: int) -> None:
    """Prints the data of count messages from a streaming pull."""
    messages: Queue[Message] = Queue()
    with SubscriberClient(credentials=AnonymousCredentials()) as subscriber:
        stream = subscriber.subscribe(subscription, messages.put)
        for _ in range(count):
            message = messages.get()
            sys.stdout.buffer.write(message.data + b"\n")
            message.ack()
        stream.cancel()
        stream.result()


if __name__ == "__main__":
    if not os.environ.get("PUBSUB_EMULATOR_HOST"):
        sys.exit("set PUBSUB_EMULATOR_HOST")
    match sys.argv[1:]:
        case ["publish", topic]:
            publish(topic)
        case ["subscribe", subscription, count]:
            subscribe(subscription, int(count))
        case _:
            sys.exit("usage: publish TOPIC | subscribe SUBSCRIPTION COUNT")
