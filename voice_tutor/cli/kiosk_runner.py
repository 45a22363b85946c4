"""Implements `kiosk`: sets up the socket, TLS certificate, models and database for uvicorn."""

import asyncio
import ipaddress
import logging
import re
import socket
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from voice_tutor.bootstrap import create_llm_router, load_text_models
from voice_tutor.cli.ray import require_ray
from voice_tutor.cluster.remote_engines import Cluster
from voice_tutor.config import Settings, get_data_directory, get_database_path
from voice_tutor.errors import UserError
from voice_tutor.session.factory import SessionFactory
from voice_tutor.session.speech_engines import SpeechModels, tune_interpreter_for_real_time
from voice_tutor.storage import auth_sessions, learners, review_cards
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.storage.store import open_threaded_store
from voice_tutor.web import http_transport, tls
from voice_tutor.web.app import create_app
from voice_tutor.web.app_state import AppState
from voice_tutor.web.authentication import Authenticator
from voice_tutor.web.connection_registry import ConnectionRegistry
from voice_tutor.web.middleware import MAX_MESSAGE_BYTES, is_ip_address

LOOPBACK_HOSTS = {"localhost", "127.0.0.1", "::1"}
TTS_CACHE_SIZE = 800
CLUSTER_ADDRESS_PATTERN = re.compile(r"auto|local|[\w.:\[\]-]+:\d{1,5}")
HOSTNAME_PATTERN = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    url: str
    allowed_hosts: set[str]
    is_network_exposed: bool
    certificate_path: Path | None
    key_path: Path | None

    @property
    def is_local(self) -> bool:
        """Whether the socket and every accepted Host are loopback. Any other `--name` implies a proxy or a tunnel."""
        return not self.is_network_exposed and all(
            host in LOOPBACK_HOSTS or (is_ip_address(host) and ipaddress.ip_address(host).is_loopback)
            for host in self.allowed_hosts
        )


def create_listener(
    host: str, port: int, extra_hostnames: list[str], certificate_path: Path | None, key_path: Path | None
) -> Listener:
    if key_path and not certificate_path:
        raise UserError("--key belongs to a certificate. Give --certificate too.")
    normalized_hostnames = [name.strip().lower() for name in extra_hostnames]
    if invalid_hostnames := [
        name for name in normalized_hostnames if not (HOSTNAME_PATTERN.fullmatch(name) or is_ip_address(name))
    ]:
        raise UserError(f"--name {invalid_hostnames[0]} is not a host name. Give one such as lab.example.edu.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server_socket = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}.\nChange --port or --host.") from error
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited on accept
    address, port = server_socket.getsockname()[:2]
    is_network_exposed = not ipaddress.ip_address(address).is_loopback
    local_hostnames = _get_local_hostnames(address) if is_network_exposed else [address]
    allowed_hosts = {*LOOPBACK_HOSTS, *normalized_hostnames, *local_hostnames}
    if is_network_exposed and not certificate_path:
        get_data_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        print(*tls.ensure_server_certificate(get_data_directory(), allowed_hosts), sep="\n")
        certificate_path = get_data_directory() / tls.SERVER_FILE_NAME
    elif certificate_path:
        certificate = tls.load_certificate(certificate_path, key_path)
        allowed_hosts |= tls.get_hostnames(certificate)
        print(f"Its SHA-256 fingerprint: {tls.get_fingerprint(certificate)}")
    url_host = [*normalized_hostnames, *local_hostnames][0]
    url_host = f"[{url_host}]" if ":" in url_host else url_host
    url = f"{'https' if certificate_path else 'http'}://{url_host}:{port}"
    return Listener(server_socket, url, allowed_hosts, is_network_exposed, certificate_path, key_path)


def _get_local_hostnames(address: str) -> list[str]:
    """Return this machine's IP address on the LAN, if known, followed by its hostnames."""
    if ipaddress.ip_address(address).is_unspecified:
        address = ""
        # A UDP connect selects a route and sends nothing. 192.0.2.1 is reserved (RFC 5737).
        with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect(("192.0.2.1", 9))
            address = probe.getsockname()[0]
    hostname = socket.gethostname().lower()
    hostnames = (
        [hostname, f"{hostname.partition('.')[0]}.local"] if HOSTNAME_PATTERN.fullmatch(hostname) else ["localhost"]
    )
    return [*filter(None, [address]), *hostnames]


def create_cluster(address: str, settings: Settings) -> Cluster:
    if not CLUSTER_ADDRESS_PATTERN.fullmatch(address):
        raise UserError("--cluster needs Ray's address as HOST:PORT, or auto, or local.")
    require_ray()
    return Cluster(address, settings)


def serve_kiosk(settings: Settings, listener: Listener, should_reset_password: bool, cluster: Cluster | None) -> None:
    logging.basicConfig(format="%(message)s")
    data_directory = get_data_directory()
    with (
        listener.socket,
        closing(RecordingStore(data_directory / "recordings")) as recordings,
        open_threaded_store(get_database_path()) as store,
    ):
        speech_models = SpeechModels(settings, TTS_CACHE_SIZE, cluster.engines if cluster else None)
        authenticator = Authenticator(store, settings.kiosk, listener.is_local)
        models = load_text_models()
        enabled_recordings = recordings if settings.recordings else None
        factory = SessionFactory(store, data_directory, settings.lesson, time.time, models, None, enabled_recordings)
        factory.keeps_stopped_scenes = True
        factory.remote_assessor_factory = cluster.create_remote_assessor if cluster else None
        for learner in learners.list_learners(store.db):
            asyncio.run(store.write(review_cards.recheck_cards, learner, models.corrector.is_correct))
        registry = ConnectionRegistry(settings.kiosk)
        app_state = AppState(settings, store, factory, speech_models, recordings, authenticator, registry, cluster)
        app_state.network_url = f"{listener.url}/" if listener.is_network_exposed else ""
        factory.llm = create_llm_router(settings, app_state.llm_server.report_warning)
        _warm_up_models(factory, speech_models)
        server_config = uvicorn.Config(
            create_app(app_state, listener.allowed_hosts, listener.is_network_exposed),
            http=http_transport.TimeoutProtocol,
            ssl_certfile=listener.certificate_path,
            ssl_keyfile=listener.key_path,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # audio compresses poorly, at a high CPU cost
            proxy_headers=False,
            server_header=False,
            log_level="error",
            timeout_graceful_shutdown=3,
        )
        if should_reset_password or not auth_sessions.get_password_hash(store.db):
            password = asyncio.run(authenticator.reset_teacher_password())
            print(f"The teacher's password, shown only this once: {password}")
        if cluster:
            print("The models are starting on Ray. Until they are ready, learners are told to wait.")
        print(f"Learners: {listener.url}/\nTeacher:  {listener.url}/teacher", flush=True)
        try:
            server_coroutine = uvicorn.Server(server_config).serve([listener.socket])
            asyncio.run(server_coroutine, loop_factory=http_transport.create_event_loop)
        finally:
            asyncio.run(store.write(app_state.erase_guests))


def _warm_up_models(factory: SessionFactory, speech_models: SpeechModels) -> None:
    """Warm up the local models to avoid first-request latency. Ray replicas warm up their own."""
    for outline in factory.catalog.load_outlines()[0][:1]:  # any other scene loads when it is first played
        plan = factory.plan_lesson(learners.PLACEHOLDER_LEARNER, factory.catalog.load_scene(outline.id), restart=True)
        factory.load_scene_models(plan).assessor.warm_up()
    _ = speech_models.synthesizer
    speech_models.engines.preload_role_voice()
    speech_models.recognizers.warm_up()
    tune_interpreter_for_real_time()
