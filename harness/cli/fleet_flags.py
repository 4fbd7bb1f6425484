"""The flags that commands share for working on several GPUs."""

import math
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cluster.addresses import Trust
from harness.cluster.request import Request
from harness.errors import HarnessError, Place

DEFAULT_WAIT = 60.0

Device = Annotated[
    str,
    Option(metavar="auto|cpu|cuda|cuda:N|all", help="auto takes a GPU if there is one. all, or a list, takes several."),
]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Use the workers of this scheduler.")]
Gpus = Annotated[str | None, Option("--gpus", metavar="MODEL,...", help="The fleet's models to use: h100,a100.")]
Wait = Annotated[float, Option(metavar="SECONDS", help="How long a model may be without a worker.")]
Tls = Annotated[Path | None, Option(metavar="DIR", help="A folder with ca.pem, cert.pem and key.pem.")]
Insecure = Annotated[bool, Option("--insecure", help="Allow addresses beyond loopback without TLS.")]
NoResume = Annotated[bool, Option("--no-resume", help="Forget what an interrupted run on several GPUs had finished.")]


def checked_wait(wait: float) -> float:
    if not 0 <= wait < math.inf:
        raise HarnessError(f"--wait is {wait:g}. Give a number of seconds, 0 or more.")
    return wait


def fleet_request(
    device: str, cluster: str | None, gpus: str | None, wait: float, tls: Path | None, insecure: bool, no_resume: bool
) -> Request | None:
    """None for one device of this machine."""
    if cluster is None and (tls or insecure):
        raise HarnessError(f"{'--tls' if tls else '--insecure'} needs --cluster ADDRESS. Add that, or leave it out.")
    if cluster is None and device != "all" and "," not in device:
        if gpus is not None:
            raise HarnessError("--gpus chooses among several GPUs. Add --cluster ADDRESS or --device all.")
        return None
    if cluster is not None and device not in ("auto", "all"):
        raise HarnessError(f"--device {device} means this machine, and --cluster others. Choose models with --gpus.")
    models = tuple(dict.fromkeys(name.strip() for name in gpus.split(","))) if gpus is not None else ()
    if not all(re.search("[A-Za-z0-9]", name) for name in models):
        raise HarnessError(f'--gpus is "{gpus}". Write a list of models, such as h100,a100.')
    trust = Trust(tls, insecure)
    scheduler = None if cluster is None else trust.address(cluster, Place("--cluster"))
    return Request(scheduler, device, trust, models, checked_wait(wait) if scheduler else 0, not no_resume)
