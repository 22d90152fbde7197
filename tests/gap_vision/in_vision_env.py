"""Runs in gap-vision's own environment: answers each packed request on stdin with a packed reply."""

import os
import sys
from unittest import mock

import msgpack
import torch

from gap_codec import decode, encode, pack, unpack
from gap_core.errors import PipelineError, describe
from gap_vision.plugin import gap_tools


def tensors_that_change():
    grid = torch.arange(20_000.0).reshape(100, 200)
    tensors = {
        "transposed": grid.T,
        "bfloat16": grid.bfloat16(),
        "float8": grid[0].to(torch.float8_e4m3fn),
        "bool": grid > 5,
        "strided": grid[:1, 3],
        "0-d": torch.tensor(7),
        "empty": torch.zeros(0, 3, dtype=torch.int16),
        "conjugate": torch.tensor([1j]).conj(),
        "with gradient": torch.ones(2, requires_grad=True) * 2,
    }

    def facts(tensor):
        return type(tensor), tensor.dtype, tensor.shape, tensor.requires_grad, tensor.tolist()

    copies = unpack(pack(tensors)), decode(*encode(tensors))
    return [name for copy in copies for name in tensors if facts(copy[name]) != facts(tensors[name])]


def pack_odd_tensor(kind):
    odd = {"sparse": torch.eye(2).to_sparse(), "parameter": torch.nn.Parameter(torch.eye(2))}
    return pack({"weights": odd[kind]})


def unpack_tensor(blob):
    tensor = unpack(blob)
    return str(tensor.dtype), tensor.tolist()


if __name__ == "__main__":
    functions = {each.name: each.function for each in gap_tools()[0].load()}
    functions |= {each.__name__: each for each in (tensors_that_change, pack_odd_tensor, unpack_tensor)}
    for request in msgpack.Unpacker(sys.stdin.buffer.raw):
        name, arguments, environment = unpack(request)
        try:
            with mock.patch.dict(os.environ, environment):
                reply = functions[name](*arguments)
        except PipelineError as error:
            reply = describe(error)
        sys.stdout.buffer.write(msgpack.packb(pack(reply)))
        sys.stdout.buffer.flush()
