"""Starts, inspects and kills a local Ray cluster."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from ipaddress import ip_address

import psutil

from voice_tutor.cluster.driver import LOOPBACK_ONLY_ENV


class LocalRayCluster:
    """A single-node Ray cluster on the loopback interface."""

    def __init__(self, cpu_count):
        with socket.create_server(("127.0.0.1", 0)) as probe_socket:
            self._port = probe_socket.getsockname()[1]
        self._cpu_count, self.address = cpu_count, f"127.0.0.1:{self._port}"
        self._temp_directory = tempfile.mkdtemp(prefix="ray")  # Unix socket paths must be short
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())

    def start(self):
        options = {"port": self._port, "num-cpus": self._cpu_count, "temp-dir": self._temp_directory}
        options |= {"node-ip-address": "127.0.0.1", "object-store-memory": 10**8}
        command = [sys.executable, "-m", "voice_tutor", "ray", "start", "--head", "--block"]
        command += [f"--{name}={value}" for name, value in options.items()]
        env = os.environ | LOOPBACK_ONLY_ENV
        self._head_process = psutil.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return self

    def kill(self):
        for process in [self._head_process, *self._head_process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._head_process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._temp_directory, ignore_errors=True)

    def _query_processes(self, query):
        for process in self._head_process.children(recursive=True):
            with suppress(psutil.Error):
                yield process, query(process)

    def find_replica_processes(self):
        command_lines = self._query_processes(lambda process: " ".join(process.cmdline()))
        return [process for process, command_line in command_lines if "ServeReplica" in command_line]

    def get_listening_addresses(self):
        connections = [
            connection
            for _, entries in self._query_processes(lambda process: process.net_connections())
            for connection in entries
        ]
        entries = [
            ip_address(connection.laddr.ip) for connection in connections if connection.status == psutil.CONN_LISTEN
        ]
        return [getattr(address, "ipv4_mapped", None) or address for address in entries]

    def kill_busy_replica(self):
        replicas = self.find_replica_processes()
        while not (busy_replicas := [replica for replica in replicas if replica.cpu_percent(0.05) > 30]):
            pass
        busy_replicas[0].kill()
