"""The Ray driver: deploys the replicas and forwards the kiosk's requests to them.

Ray kills a driver that loses its cluster, so this is a subprocess that the kiosk restarts.
"""

import asyncio
import hashlib
import logging
import os
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any

from voice_tutor.cluster.protocol import DeploymentSpec, encode_message, read_message
from voice_tutor.cluster.replica import Replica
from voice_tutor.cluster.telemetry import disable_ray_telemetry

APP_NAME = "voice-tutor"
# Without this, Ray replaces 127.0.0.1 with the machine's network address.
LOOPBACK_ONLY_ENV = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
SINGLE_BLAS_THREAD_ENV = {"OPENBLAS_NUM_THREADS": "1"}  # Ray imports numpy before our code runs
MAX_REQUESTS_PER_REPLICA = 4  # more than 1, so that its scheduler can order them by priority


def _deploy_replicas(spec: DeploymentSpec) -> tuple[Any, int]:
    if spec.address.rpartition(":")[0] in ("127.0.0.1", "localhost") or spec.address == "local":
        os.environ.update(LOOPBACK_ONLY_ENV)
    disable_ray_telemetry()
    import ray
    from ray import serve

    local_options = {"_node_ip_address": "127.0.0.1", "include_dashboard": False}
    options: dict[str, Any] = local_options if spec.address == "local" else {}
    ray.init(spec.address, log_to_driver=False, logging_level=logging.ERROR, **options)
    cores = spec.settings.kiosk.replica_cores
    while not (replica_count := spec.replica_count or _count_replica_capacity(ray, cores)):
        time.sleep(1)
    logging_config = {"log_level": "ERROR", "enable_access_log": False}
    serve.start(proxy_location="Disabled", logging_config=logging_config)
    # Kiosks with the same model settings reuse one deployment, also across restarts.
    name = "models-" + hashlib.sha256(f"{replica_count} {spec.model_fingerprint}".encode()).hexdigest()[:12]
    if (application := serve.status().applications.get(APP_NAME)) and name in application.deployments:
        return serve.get_app_handle(APP_NAME), replica_count
    deployment = serve.deployment(
        name=name,
        num_replicas=replica_count,
        max_ongoing_requests=MAX_REQUESTS_PER_REPLICA,
        ray_actor_options={"num_cpus": cores, "runtime_env": {"env_vars": SINGLE_BLAS_THREAD_ENV}},
        logging_config=logging_config,
    )(Replica)
    # Do not wait for all replicas: one offline node would block the kiosk.
    target = serve.RunTarget(deployment.bind(spec), APP_NAME, route_prefix=None)
    [handle] = serve.run_many([target], wait_for_applications_running=False)
    return handle, replica_count


def _count_replica_capacity(ray: Any, cores: int) -> int:
    """Return how many replicas of `cores` CPUs fit on the live nodes, each on a single node."""
    return sum(int(node["Resources"].get("CPU", 0)) // cores for node in ray.nodes() if node["Alive"])


async def _forward_requests(to_kiosk: Any) -> None:
    loop, from_kiosk = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(from_kiosk), sys.stdin)
    pipe, _ = await loop.connect_write_pipe(asyncio.Protocol, to_kiosk)
    deploy_task = asyncio.create_task(asyncio.to_thread(_deploy_replicas, await read_message(from_kiosk)))
    eof_task = asyncio.create_task(from_kiosk.read())  # no input is due during deployment
    await asyncio.wait([deploy_task, eof_task], return_when=asyncio.FIRST_COMPLETED)
    if not eof_task.cancel():
        os._exit(0)  # Ray cannot be interrupted while it connects
    try:
        handle, replica_count = await deploy_task
    except Exception as error:  # Ray's exceptions have no common base class
        pipe.write(encode_message(f"{type(error).__name__}: {error}".splitlines()[0]))
        return
    await asyncio.wait([eof_task])
    pipe.write(encode_message(replica_count))
    request_tasks: dict[int, asyncio.Task[None]] = {}

    async def forward_request(request_id: int, payload: bytes) -> None:
        response = handle.remote(payload)
        try:
            pipe.write(encode_message((request_id, await response)))
        except asyncio.CancelledError:
            response.cancel()
        except Exception:
            pipe.write(encode_message((request_id, None)))

    with suppress(asyncio.IncompleteReadError):  # EOF: the kiosk has exited
        while True:
            request_id, payload = await read_message(from_kiosk)
            if payload:
                request_tasks[request_id] = asyncio.create_task(forward_request(request_id, payload))
                request_tasks[request_id].add_done_callback(partial(request_tasks.pop, request_id))
            elif request_id in request_tasks:
                request_tasks[request_id].cancel()


if __name__ == "__main__":
    private = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keeps Ray's output out of the message pipe
    asyncio.run(_forward_requests(private))
