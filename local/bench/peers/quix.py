"""Quix Streams at its quickest: the model runs in a batching sink, not on each row."""

import os

from quixstreams import Application
from quixstreams.sinks import BatchingSink, SinkBatch
from scoring import Scorer


class ScoringSink(BatchingSink):  # type: ignore[misc]
    """Scores and copies what has come since the last checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self.scorer = Scorer()

    def write(self, batch: SinkBatch) -> None:
        self.scorer.store_values([item.value for item in batch])


def main() -> None:
    app = Application(
        broker_address=os.environ["SLUICE_BROKERS"],
        consumer_group=os.environ["SLUICE_GROUP"],
        auto_offset_reset="earliest",
        commit_every=10_000,
        commit_interval=0.5,
        consumer_extra_config={"fetch.queue.backoff.ms": 5},
        loglevel="WARNING",
    )
    app.dataframe(app.topic(os.environ["TOPIC"], value_deserializer="bytes")).sink(ScoringSink())
    app.run()


if __name__ == "__main__":
    main()
