"""Values, exceptions and tools' interfaces as data: what cassettes store and nodesets send."""

from gap_codec.manifest import Manifest
from gap_codec.raised import Raised
from gap_codec.values import CodecError, decode, encode, pack, unpack

__all__ = ["CodecError", "Manifest", "Raised", "decode", "encode", "pack", "unpack"]
