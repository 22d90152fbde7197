"""Protobuf messages as dicts and arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore[import-untyped]

from gap_messages.message import Decoded, Decoder, header_stamp

# By the numbers of FieldDescriptor.CPPTYPE_*.
_DTYPES = {
    1: "int32",
    2: "int64",
    3: "uint32",
    4: "uint64",
    5: "float64",
    6: "float32",
    7: "bool",
    8: "int32",
}


def protobuf_decoder(type_name: str, descriptor_set: bytes) -> Decoder:
    pool = descriptor_pool.DescriptorPool()
    message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(descriptor_set).file, pool)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(type_name))

    def decode(payload: bytes) -> Decoded:
        value = _plain(kind.FromString(payload))
        return Decoded(value, header_stamp(value))

    return decode


def _plain(value: Any) -> Any:
    if not hasattr(value, "DESCRIPTOR"):
        return value
    return {field.name: _field(value, field) for field in value.DESCRIPTOR.fields}


def _field(message: Any, field: Any) -> Any:
    value = getattr(message, field.name)
    if not field.is_repeated:
        # An absent pose must not pass for one at the origin.
        return None if field.has_presence and not message.HasField(field.name) else _plain(value)
    if field.message_type and field.message_type.GetOptions().map_entry:
        return {key: _plain(item) for key, item in value.items()}
    if field.cpp_type in _DTYPES:
        return np.array(value, _DTYPES[field.cpp_type])
    return [_plain(item) for item in value]
