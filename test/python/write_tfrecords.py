"""Writes TFRecord files with the protobuf library, and the files that they should show as.

Usage: write_tfrecords.py OUT

It makes OUT/shards and OUT/expected.
"""

import gzip
import io
import json
import random
import struct
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import Message
from PIL import Image

Field = descriptor_pb2.FieldDescriptorProto


def example_class(packed: bool) -> type[Message]:
    """Builds the messages of TensorFlow's example.proto and feature.proto."""
    package = "packed" if packed else "unpacked"
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    kinds = {"bytes": Field.TYPE_BYTES, "float": Field.TYPE_FLOAT, "int64": Field.TYPE_INT64}
    for number, (name, kind) in enumerate(kinds.items(), 1):
        values = file.message_type.add(name=f"{name}List")
        value = values.field.add(name="value", number=1, type=kind, label=Field.LABEL_REPEATED)
        if name != "bytes":
            value.options.packed = packed
        feature.field.add(name=f"{name}_list", number=number, type_name=f"{name}List", oneof_index=0)
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry", options=descriptor_pb2.MessageOptions(map_entry=True))
    entry.field.add(name="key", number=1, type=Field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    features.field.add(name="feature", number=1, type_name="FeatureEntry", label=Field.LABEL_REPEATED)
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name="Features")
    return message_factory.GetMessages([file])[f"{package}.Example"]


def crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [crc_of_byte(byte) for byte in range(256)]


def with_checksum(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[(crc ^ byte) & 0xFF]
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def picture(rng: random.Random, kind: str) -> bytes:
    side, out = rng.choice([8, 8, 300]), io.BytesIO()
    Image.frombytes("RGB", (side, side), rng.randbytes(3 * side * side)).save(out, kind)
    return out.getvalue()


def make_record(rng: random.Random, example: Message, n: int) -> tuple[bytes, dict[str, bytes]]:
    """Returns a record, and its files by extension."""
    if n % 10 == 9:
        data = b"" if n == 9 else b"\xff" + rng.randbytes(100)
        return data, {"bin": data}
    files = {
        ("image/encoded", "jpg"): picture(rng, "JPEG"),
        ("mask.v1", "png"): picture(rng, "PNG"),
        ("synset", "txt"): f"n{n % 2}".encode(),
        ("raw", "bin"): b"\0" + rng.randbytes(n),
    }
    others: dict[str, list] = {
        "class/label": [n % 3],
        "ids": [-1, 2**62, 0],
        "box": [0.5, -2.0] * (50_000 if n == 4 else 1),
        'quo"ted\n': ["é", ""],
        "empty": [],
    }
    features = example.features.feature
    for (name, _), data in files.items():
        features[name].bytes_list.value.append(data)
    for name, values in others.items():
        if values and isinstance(values[0], str):
            features[name].bytes_list.value.extend(value.encode() for value in values)
        elif name == "box":
            features[name].float_list.value.extend(values)
        else:
            features[name].int64_list.value.extend(values)
    shown = {f"{name.replace('/', '_')}.{extension}": data for (name, extension), data in files.items()}
    return example.SerializeToString(), shown | {"json": json.dumps(others).encode()}


def main() -> None:
    out, rng = Path(sys.argv[1]), random.Random(0)
    for folder in ["shards", "expected"]:
        (out / folder).mkdir()
    for name, stem, packed in [
        ("a.tfrecord", "a", True),
        ("b.tfrecord.gz", "b", False),
        ("c.tfrecord-00000-of-00001", "c_tfrecord-00000-of-00001", True),
    ]:
        new, content = example_class(packed), b""
        for n in range(20):
            record, files = make_record(rng, new(), n)
            content += with_checksum(struct.pack("<Q", len(record))) + with_checksum(record)
            for extension, data in files.items():
                (out / "expected" / f"{stem}-{n:08d}.{extension}").write_bytes(data)
        (out / "shards" / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


if __name__ == "__main__":
    main()
