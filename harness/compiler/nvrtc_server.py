"""The process in which NVRTC compiles, so that a source that crashes it or hangs it takes nothing else along.

A run starts several of these and waits for each, so this file imports nothing of the harness.
"""

import ctypes
import os
import pickle
from pathlib import Path
from typing import Any, NamedTuple


class Request(NamedTuple):
    name: str
    text: str
    headers: dict[str, str]
    options: list[str]
    expressions: list[str]  # whose symbols are wanted


class Reply(NamedTuple):
    log: str
    symbols: dict[str, str] | None = None  # None if it did not compile
    ptx: str = ""
    cubin: bytes = b""


class NvrtcError(RuntimeError):
    """A call to NVRTC failed."""


def call(name: str, *arguments: object) -> list[Any]:
    """Call NVRTC and return what it gives."""
    from cuda.bindings import nvrtc  # a process that compiles nothing should not wait for this import

    status, *results = getattr(nvrtc, name)(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise NvrtcError(f"{name} gave {status.name}")
    return list(results)


def _output(getter: str, program: object) -> bytes:
    """The log, the PTX or the cubin of a program."""
    (size,) = call(f"{getter}Size", program)
    buffer = bytearray(size)
    call(getter, program, buffer)
    return bytes(buffer)


def _text(getter: str, program: object) -> str:
    return _output(getter, program).removesuffix(b"\0").decode(errors="replace")


def compile_request(request: Request) -> Reply:
    headers = [header.encode() for header in request.headers.values()]
    names = [name.encode() for name in request.headers]
    options = [os.fsencode(option) for option in request.options]
    expressions = {expression: expression.encode() for expression in request.expressions}
    (program,) = call("nvrtcCreateProgram", request.text.encode(), request.name.encode(), len(names), headers, names)
    try:
        for encoded in expressions.values():
            call("nvrtcAddNameExpression", program, encoded)
        try:
            call("nvrtcCompileProgram", program, len(options), options)
        except NvrtcError as error:
            return Reply(_text("nvrtcGetProgramLog", program) or str(error))
        symbols = {
            expression: call("nvrtcGetLoweredName", program, encoded)[0].decode()
            for expression, encoded in expressions.items()
        }
        log, ptx = _text("nvrtcGetProgramLog", program), _text("nvrtcGetPTX", program)
        return Reply(log, symbols, ptx, _output("nvrtcGetCUBIN", program))
    finally:
        call("nvrtcDestroyProgram", program)


def load(library: Path) -> None:
    """The bindings use an NVRTC that is already loaded. That of CUDA 13.0 does not find its built-ins by itself."""
    for path in (*library.parent.glob("libnvrtc-builtins.so.*"), library):
        ctypes.CDLL(str(path))


def serve(descriptor: int, library: str) -> None:
    """Answer the requests that come over a socket. `library` is the file of the parent's NVRTC."""
    load(Path(library))
    call("nvrtcVersion")  # so that the bindings are imported before the first request comes
    with open(descriptor, "rb") as requests, open(descriptor, "wb", closefd=False) as replies:
        while requests.peek(1):
            pickle.dump(compile_request(pickle.load(requests)), replies)
            replies.flush()
