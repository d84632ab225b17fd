"""What the tuned Python peers share: orjson, ONNX Runtime on whole batches, and COPY."""

import gc
import os
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import numpy as np
import onnxruntime
import orjson
import psycopg

FEATURES = os.environ.get("FEATURES", "sepal_length,sepal_width,petal_length,petal_width").split(",")
FULL_TIMESTAMP = len("2022-12-15 04:49:41.021")


def padded(timestamp: str) -> str:
    """The connector leaves its milliseconds unpadded."""
    return f"{timestamp[:20]}{timestamp[20:].zfill(3)}"


class Scorer:
    """Stores predictions at least once, in one transaction a batch."""

    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("THREADS", "1"))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(os.environ["MODEL"], options)
        self.input = self.session.get_inputs()[0].name
        self.outputs = [self.session.get_outputs()[0].name]
        self.features = itemgetter(*FEATURES)
        self.database = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
        gc.disable()  # nothing here makes cycles, and collection costs a fifth of the rate

    def store_values(self, values: Iterable[Any]) -> None:
        """Decodes JSON values, with or without an envelope, and passes over the bad ones."""
        times, rows, features, loads = [], [], self.features, orjson.loads
        for value in values:
            try:
                record = loads(value)
                record = record.get("payload", record)
                rows.append(features(record))
                times.append(record["timestamp"])
            except (ValueError, KeyError):
                continue
        self.store(times, rows)

    def store(self, times: list[str], rows: list[Any]) -> None:
        """Scores rows of features."""
        if not rows:
            return
        classes = self.session.run(self.outputs, {self.input: np.array(rows, dtype=np.float32)})[0].tolist()
        text = "".join(
            [f"{t if len(t) == FULL_TIMESTAMP else padded(t)}\t{c}\n" for t, c in zip(times, classes, strict=True)]
        )
        with self.database.cursor().copy("COPY iris_prediction (timestamp, iris_class) FROM STDIN") as copy:
            copy.write(text)
