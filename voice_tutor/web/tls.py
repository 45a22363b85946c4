"""Loads the TLS certificate, or issues one from the kiosk's name-constrained certificate authority (CA).

Browsers allow microphone access only over HTTPS.
"""

import secrets
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from voice_tutor.errors import UserError
from voice_tutor.storage.private_files import write_private_file
from voice_tutor.web.middleware import is_ip_address

CA_FILE_NAME = "kiosk-ca.pem"  # with its private key
SERVER_FILE_NAME = "kiosk.pem"  # with its private key
PUBLIC_FILE_NAME = "kiosk.crt"  # the certificate that clients trust
CA_VALIDITY_PERIOD = timedelta(20 * 365)
SERVER_VALIDITY_PERIOD = timedelta(820)  # Apple's limit is 825 days
RENEWAL_WINDOW = timedelta(30)
LOCAL_DOMAINS = {"localhost", "local"}
LOCAL_NETWORKS = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "127.0.0.0/8"),
    *("::1/128", "fc00::/7", "fe80::/10"),
)
PEM = serialization.Encoding.PEM


def load_certificate(path: Path, key_path: Path | None = None) -> x509.Certificate:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(path, key_path, password="")
        return x509.load_pem_x509_certificate(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot use the certificate {path} ({error}).\n"
            "Give it and its key as PEM files, with no passphrase on the key."
        ) from error


def get_hostnames(certificate: x509.Certificate) -> set[str]:
    return {
        str(name.value).lower()
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    }


def get_fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex(":").upper()


def ensure_server_certificate(directory: Path, hostnames: set[str]) -> list[str]:
    """Keep a valid certificate for `hostnames` in `directory`, and return the notices for the administrator.

    Clients trust the CA, so it is replaced only when it expires. A self-signed certificate from
    before the CA existed is kept for the same reason, for as long as it is usable.
    """
    ca_path, server_path, public_path = (
        directory / name for name in (CA_FILE_NAME, SERVER_FILE_NAME, PUBLIC_FILE_NAME)
    )
    server, ca = map(_load_unexpired_certificate, (server_path, ca_path))
    notices = []
    if server and server.issuer == server.subject and hostnames <= get_hostnames(server):
        ca = server
        notices.append(
            f"iOS cannot trust this self-signed certificate. To replace it, delete {server_path} and restart."
        )
    else:
        if not ca:
            ca = _write_certificate(ca_path, _create_name_constraints(hostnames))
            notices.append(f"The certificate authority is new, so no seat trusts it yet. Keep {ca_path} private.")
        permitted_names = {name for name in hostnames if _is_permitted(ca, name)}
        if uncovered_names := sorted(hostnames - permitted_names):
            notices.append(
                f"The certificate authority does not cover {', '.join(uncovered_names)}."
                f" To add that, delete {ca_path}, restart, and have each seat trust the new one."
            )
        if not (server and permitted_names <= get_hostnames(server) and _is_issued_by(server, ca)):
            alternative_names = x509.SubjectAlternativeName(
                x509.IPAddress(ip_address(name)) if is_ip_address(name) else x509.DNSName(name)
                for name in sorted(permitted_names)
            )
            _write_certificate(server_path, alternative_names, ca_path)
    public_path.write_bytes(ca.public_bytes(PEM))
    return [*notices, f"Have each seat trust {public_path}", f"Its SHA-256 fingerprint: {get_fingerprint(ca)}"]


def _load_unexpired_certificate(path: Path) -> x509.Certificate | None:
    certificate = load_certificate(path) if path.exists() else None
    return certificate if certificate and certificate.not_valid_after_utc > datetime.now(UTC) + RENEWAL_WINDOW else None


def _is_issued_by(certificate: x509.Certificate, ca: x509.Certificate) -> bool:
    with suppress(ValueError, InvalidSignature):
        certificate.verify_directly_issued_by(ca)
        return True
    return False


def _create_name_constraints(hostnames: set[str]) -> x509.NameConstraints:
    """Permit local addresses and domains, `hostnames`, and the subnet of each public address in `hostnames`."""
    networks = list(map(ip_network, LOCAL_NETWORKS))
    for address in map(ip_address, sorted(filter(is_ip_address, hostnames))):
        if not any(address in network for network in networks):
            networks.append(ip_network((address, 24 if address.version == 4 else 64), strict=False))
    domains = sorted(LOCAL_DOMAINS | {name for name in hostnames if not is_ip_address(name)})
    # A permitted name includes its subdomains, and a single label such as "school" may be a top-level domain.
    excluded_names = [
        x509.DNSName(f".{name}")
        for name in domains
        if "." not in name and name not in LOCAL_DOMAINS and not any(other.endswith(f".{name}") for other in domains)
    ]
    return x509.NameConstraints([*map(x509.DNSName, domains), *map(x509.IPAddress, networks)], excluded_names or None)


def _is_permitted(ca: x509.Certificate, hostname: str) -> bool:
    def is_in_subtree(subtree: x509.GeneralName) -> bool:
        if is_ip_address(hostname):
            return isinstance(subtree, x509.IPAddress) and ip_address(hostname) in ip_network(subtree.value)
        domain = str(subtree.value)
        return hostname == domain or hostname.endswith(f".{domain.removeprefix('.')}")

    constraints = ca.extensions.get_extension_for_class(x509.NameConstraints).value
    is_excluded = any(map(is_in_subtree, constraints.excluded_subtrees or ()))
    return not is_excluded and any(map(is_in_subtree, constraints.permitted_subtrees or ()))


def _write_certificate(path: Path, names: x509.ExtensionType, ca_path: Path | None = None) -> x509.Certificate:
    """Write a new key and a certificate with the extension `names`. Without `ca_path`, it is a self-signed CA."""
    key = issuer_key = ec.generate_private_key(ec.SECP256R1())
    is_ca, now = not ca_path, datetime.now(UTC)
    common_name = f"Voice Tutor authority {secrets.token_hex(4)}" if is_ca else "Voice Tutor kiosk"
    subject = issuer = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    if ca_path:
        issuer = load_certificate(ca_path).subject
        issuer_key = cast(ec.EllipticCurvePrivateKey, serialization.load_pem_private_key(ca_path.read_bytes(), None))
    key_usage = x509.KeyUsage(
        digital_signature=not is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    validity = now - timedelta(1), now + (CA_VALIDITY_PERIOD if is_ca else SERVER_VALIDITY_PERIOD)
    certificate = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *validity)
        .add_extension(names, critical=is_ca)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), critical=True)
        .add_extension(key_usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False)
        .sign(issuer_key, hashes.SHA256())
    )
    key_pem = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_private_file(path, (certificate.public_bytes(PEM) + key_pem).decode())
    return certificate
