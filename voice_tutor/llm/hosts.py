"""Classifies the host of an LLM server by its name or address alone, with no DNS query."""

import ipaddress
import re

import httpx2

# `ipaddress.is_private` is not used: it omits 100.64/10 and includes tunnelled and documentation ranges.
LOCAL_NETWORKS = tuple(
    map(
        ipaddress.ip_network,
        (
            *("0.0.0.0/32", "127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
            "100.64.0.0/10",  # shared address space, which Tailscale uses
            *("::/127", "fc00::/7", "fe80::/10"),
        ),
    )
)
LOCAL_DOMAINS = ".localhost", ".local", ".localdomain", ".lan", ".home", ".internal", ".home.arpa"
HOST_PATTERN = re.compile(r"[\w.-]+|.*:.*")  # a name, an IPv4 address or an IPv6 address
INTEGER_ADDRESS_PATTERN = re.compile(r"\d+|0x[0-9a-f]*")  # resolvers read these as IPv4 addresses


def is_local_host(host: str) -> bool:
    """Return whether `host` is this machine or is on its local network."""
    name = host.lower().removesuffix(".")
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name.endswith(LOCAL_DOMAINS) or not ("." in name or INTEGER_ADDRESS_PATTERN.fullmatch(name))
    return any((getattr(address, "ipv4_mapped", None) or address) in network for network in LOCAL_NETWORKS)


def parse_base_url(url: str) -> httpx2.URL | None:
    """Return `url` without a "/chat/completions" suffix, or None if it is not an HTTP or HTTPS URL."""
    try:
        base_url = httpx2.URL(url.rstrip("/").removesuffix("/chat/completions"))
        is_valid = (
            base_url.scheme in ("http", "https")
            and HOST_PATTERN.fullmatch(base_url.host)
            and 0 <= (base_url.port or 0) <= 65535
        )
    except httpx2.InvalidURL, ValueError:
        return None
    return base_url if is_valid else None


def exposes_credentials(base_url: httpx2.URL, api_key: str) -> bool:
    """Return whether `api_key`, or a password in `base_url`, would leave the local network unencrypted."""
    return bool(api_key or base_url.userinfo) and base_url.scheme == "http" and not is_local_host(base_url.host)
