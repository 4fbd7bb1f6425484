"""On the PYTHONPATH of the fleet tests, this holds every process of theirs to loopback.

Any other use of a socket or of a name lookup is stopped before it is made. $SOCKET_LOG gets a line for every use.
"""

import os
import sys

_NETWORKS, _DATAGRAM = (2, 10), 2  # AF_INET and AF_INET6; SOCK_DGRAM


def _watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and arguments[0].family in _NETWORKS:
        host, is_probe = arguments[1][0], arguments[0].type == _DATAGRAM  # which is how Dask learns its own address
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host, is_probe = arguments[0], False
    else:
        return
    is_allowed = host == "127.0.0.1" and not is_probe
    with open(os.environ["SOCKET_LOG"], "a") as log:  # noqa: PTH123 (pathlib would slow every process down)
        log.write(f"{'allowed' if is_allowed else 'stopped'} {event} {host}\n")
    if not is_allowed:
        raise RuntimeError(f"{event} {host!r} is beyond loopback")


sys.addaudithook(_watch)
