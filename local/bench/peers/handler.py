"""A tuned Lambda handler for MSK events."""

from binascii import a2b_base64
from typing import Any

from scoring import Scorer

scorer = Scorer()


def handle(event: dict[str, Any], _context: object) -> None:
    scorer.store_values([a2b_base64(record["value"]) for records in event["records"].values() for record in records])
