"""Which GPUs a command asks for. It is light, as every command line passes through it."""

from dataclasses import dataclass

from harness.cluster.addresses import Address, Trust


@dataclass(frozen=True)
class Request:
    scheduler: Address | None  # None for the GPUs of this machine
    device: str
    trust: Trust
    models: tuple[str, ...]  # empty for every one that has a worker
    wait: float
    resume: bool
    required: tuple[str, ...] = ()  # further models, without which there is no answer
