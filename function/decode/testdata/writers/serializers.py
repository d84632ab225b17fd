"""Prints one order as confluent-kafka's serializers write it in each format, one JSON line a record."""

import base64
import importlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

AT = datetime(2024, 3, 1, 11, 0, 0, 123456, tzinfo=UTC)
ORDER: dict[str, Any] = {
    "n": -9007199254740993,
    "zero": 0.0,
    "xs": [1.5, -2.25],
    "size": "LARGE",
    "counts": {"a": 1},
    "place": {"city": "서울"},
}

# A writer takes a serializer's settings, and returns the serializer and what to give it.
Writer = Callable[[SchemaRegistryClient, dict[str, Any]], tuple[Any, Any]]


def avro(client: SchemaRegistryClient, settings: dict[str, Any]) -> tuple[Any, Any]:
    place = {"type": "record", "name": "Place", "namespace": "geo", "fields": [{"name": "city", "type": "string"}]}
    client.register_schema("avro/place", Schema(json.dumps(place), "AVRO"))
    fields = {
        "n": "long",
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "amount": {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
        "zero": "double",
        "note": ["null", "string"],
        "xs": {"type": "array", "items": "float"},
        "size": {"type": "enum", "name": "Size", "symbols": ["SMALL", "LARGE"]},
        "counts": {"type": "map", "values": "int"},
        "place": "geo.Place",
    }
    order = {"type": "record", "name": "Order", "fields": [{"name": k, "type": v} for k, v in fields.items()]}
    schema = Schema(json.dumps(order), "AVRO", [SchemaReference("geo.Place", "avro/place", 1)])
    return AvroSerializer(client, schema, conf=settings), ORDER | {"at": AT, "amount": Decimal("-1.50"), "note": None}


def json_schema(client: SchemaRegistryClient, settings: dict[str, Any]) -> tuple[Any, Any]:
    place = {"type": "object", "properties": {"city": {"type": "string", "default": "서울"}}}
    client.register_schema("json-place", Schema(json.dumps(place), "JSON"))
    order = {"title": "Order", "type": "object", "properties": {"place": {"$ref": "place.json"}}}
    schema = Schema(json.dumps(order), "JSON", [SchemaReference("place.json", "json-place", 1)])
    return JSONSerializer(schema, client, conf=settings), ORDER | {"at": AT.isoformat(), "amount": "-1.50", "place": {}}


def protobuf(client: SchemaRegistryClient, settings: dict[str, Any]) -> tuple[Any, Any]:
    with tempfile.TemporaryDirectory() as built:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--python_out={built}"]
        subprocess.run([*protoc, "place.proto", "order.proto"], cwd=Path(__file__).parent, check=True)
        sys.path.append(built)
        order = importlib.import_module("order_pb2").Outer.Order
    return ProtobufSerializer(order, client, conf=settings), order(at=AT, amount="-1.50", **ORDER)


def text(content: bytes) -> str:
    return base64.b64encode(content).decode()


def main() -> None:
    client = SchemaRegistryClient({"url": sys.argv[1]})
    writers: dict[str, Writer] = {"AVRO": avro, "JSON": json_schema, "PROTOBUF": protobuf}
    for name, writer in writers.items():
        for place_id in (prefix_schema_id_serializer, header_schema_id_serializer):
            settings = {"schema.id.serializer": place_id, "subject.name.strategy.type": "TOPIC"}
            serializer, order = writer(client, settings)
            headers: list[tuple[str, Any]] = []
            value = serializer(order, SerializationContext(name, MessageField.VALUE, headers))
            spelled = [{"key": key, "value": text(content)} for key, content in headers]
            print(json.dumps({"form": name, "value": text(value), "headers": spelled}))


if __name__ == "__main__":
    main()
