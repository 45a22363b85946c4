"""On PYTHONPATH, blocks and logs each Python process's connections to anything but loopback.

The audit hook raises before the name lookup or the connection is made. NETWORK_LOG names the log.
"""

import os
import sys
from ipaddress import ip_address

HOST_GETTERS = {
    "socket.getaddrinfo": lambda arguments: arguments[0],
    "socket.gethostbyname": lambda arguments: arguments[0],
    "socket.connect": lambda arguments: isinstance(arguments[1], tuple) and arguments[1][0],
    "socket.sendto": lambda arguments: isinstance(arguments[1], tuple) and arguments[1][0],
}


def is_local(host):
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host in ("localhost", os.uname().nodename)


def block_remote_hosts(event, arguments):
    if event in HOST_GETTERS and (host := HOST_GETTERS[event](arguments)) and not is_local(host):
        with open(os.environ["NETWORK_LOG"], "a") as log:  # noqa: PTH123
            print(host, file=log)
        raise ConnectionRefusedError(f"{host} is blocked by the network recorder")


sys.addaudithook(block_remote_hosts)
