"""A tuned Pub/Sub subscriber: raw streaming pull, with one acknowledgement a batch.

The client's own callback interface makes several objects and a thread hand-off for each message, and is far slower.
"""

import os
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any

from google.pubsub_v1 import StreamingPullRequest, SubscriberClient
from scoring import Scorer


def main() -> None:
    scorer = Scorer()
    outbox: SimpleQueue[Any] = SimpleQueue()
    outbox.put(
        StreamingPullRequest(
            subscription=os.environ["SUBSCRIPTION"], stream_ack_deadline_seconds=60, max_outstanding_messages=20_000
        )
    )
    requests: Iterator[Any] = iter(outbox.get, None)
    for response in SubscriberClient().streaming_pull(requests):
        received = type(response).pb(response).received_messages
        scorer.store_values([item.message.data for item in received])
        outbox.put(StreamingPullRequest(ack_ids=[item.ack_id for item in received]))


if __name__ == "__main__":
    main()
