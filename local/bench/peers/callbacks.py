"""A Pub/Sub subscriber on the client's documented interface, which renews leases, with its messages in batches."""

import os
from queue import SimpleQueue
from typing import Any

from google.cloud.pubsub_v1 import SubscriberClient, types
from scoring import Scorer


def main() -> None:
    scorer = Scorer()
    inbox: SimpleQueue[Any] = SimpleQueue()
    SubscriberClient().subscribe(os.environ["SUBSCRIPTION"], inbox.put, types.FlowControl(max_messages=20_000))
    while True:
        batch = [inbox.get()]
        batch += [inbox.get() for _ in range(min(inbox.qsize(), 5000))]
        scorer.store_values([message.data for message in batch])
        for message in batch:
            message.ack()


if __name__ == "__main__":
    main()
