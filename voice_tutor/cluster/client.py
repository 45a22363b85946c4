"""The kiosk's cluster client. Requests are stateless, so each is retried until it is answered."""

import asyncio
import itertools
import logging
import os
import pickle
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from voice_tutor.cluster.protocol import DeploymentSpec, ModelRequest, ModelResponse, encode_message, read_message
from voice_tutor.inference.scheduler import Priority, get_scheduler

RETRY_DELAY_S = 0.1
RESTART_DELAY_S = 2.0
UNAVAILABLE_TIMEOUT_S = 5.0  # with requests pending and no response


class ClusterClient:
    def __init__(self, deployment: DeploymentSpec) -> None:
        self.deployment = deployment
        self._driver: Process | None = None
        self._connected = asyncio.Event()
        self._pending_responses: dict[int, asyncio.Future[bytes | None]] = {}
        self._request_ids, self._active_call_count = itertools.count(), 0
        self._is_ready, self._last_activity_at = False, 0.0
        self._background_semaphore = asyncio.Semaphore(deployment.replica_count or 1)

    @property
    def is_unavailable(self) -> bool:
        is_unresponsive = self._active_call_count and time.monotonic() - self._last_activity_at > UNAVAILABLE_TIMEOUT_S
        return not self._is_ready or bool(is_unresponsive)

    async def call_model(self, request: ModelRequest) -> Any:
        """Limit low-priority requests, because Ray's queue has no priorities."""
        async with self._background_semaphore if request.priority >= Priority.VERIFICATION else nullcontext():
            return await self._call_with_retry(request)

    async def _call_with_retry(self, request: ModelRequest) -> Any:
        payload = pickle.dumps(request)
        self._last_activity_at = self._last_activity_at if self._active_call_count else time.monotonic()
        self._active_call_count += 1
        try:
            while not (response_payload := await self._send_request(payload)):
                await asyncio.sleep(RETRY_DELAY_S)
        finally:
            self._active_call_count -= 1
        response: ModelResponse = pickle.loads(response_payload)
        self._is_ready, self._last_activity_at = self._connected.is_set(), time.monotonic()
        get_scheduler().is_remote_overloaded = response.is_overloaded
        if response.error:
            raise response.error
        return response.value

    async def _send_request(self, payload: bytes) -> bytes | None:
        await self._connected.wait()
        if not self._connected.is_set():
            return None
        request_id = next(self._request_ids)
        self._pending_responses[request_id] = asyncio.get_running_loop().create_future()
        self._send_message((request_id, payload))
        try:
            return await self._pending_responses[request_id]
        except asyncio.CancelledError:
            self._send_message((request_id, None))
            raise
        finally:
            del self._pending_responses[request_id]

    def _send_message(self, message: object) -> None:
        if self._driver and self._driver.stdin and not self._driver.stdin.is_closing():
            self._driver.stdin.write(encode_message(message))

    async def maintain_connection(self, probe: ModelRequest) -> None:
        """Run and restart the driver until cancelled. `probe` detects when a replica is ready."""
        last_cause = ""
        while True:
            probe_task = asyncio.create_task(self.call_model(probe))
            try:
                cause = await self._run_driver()
            finally:
                probe_task.cancel()
                await self._stop_driver()
            if cause != last_cause:
                address, last_cause = self.deployment.address, cause
                logging.warning("No models at %s (%s). Trying again.", address, cause)
            await asyncio.sleep(RESTART_DELAY_S)

    async def _run_driver(self) -> str:
        """Start the driver, dispatch its responses until it exits, and return the exit reason."""
        command = sys.executable, "-m", "voice_tutor.cluster.driver"
        self._driver = driver = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
        )
        assert driver.stdout
        self._send_message(self.deployment)
        with suppress(asyncio.IncompleteReadError):
            if isinstance(count_or_error := await read_message(driver.stdout), str):
                return count_or_error
            # Keep the first count, or after an outage the first node to return would set it.
            if not self.deployment.replica_count:
                self.deployment = replace(self.deployment, replica_count=count_or_error)
                self._background_semaphore = asyncio.Semaphore(count_or_error)
            self._connected.set()
            while True:
                request_id, response_payload = await read_message(driver.stdout)
                if (future := self._pending_responses.get(request_id)) and not future.done():
                    future.set_result(response_payload)
        return "the cluster has gone"

    async def _stop_driver(self) -> None:
        self._connected.clear()
        self._is_ready, driver, self._driver = False, self._driver, None
        for future in self._pending_responses.values():
            if not future.done():
                future.set_result(None)
        if driver:
            with suppress(ProcessLookupError):  # also kills a local Ray, which is stateless
                os.killpg(driver.pid, signal.SIGKILL)
            await driver.wait()
