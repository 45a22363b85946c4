"""Verifies the kiosk's certificates with OpenSSL, in an in-memory TLS handshake."""

import ssl
from contextlib import suppress
from datetime import timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509

from voice_tutor.web import tls
from voice_tutor.web.middleware import is_ip_address

pytestmark = pytest.mark.fast
HOSTNAMES = {"localhost", "::1", "192.168.1.5", "school", "school.local", "lab.example.edu", "203.0.113.7"}


def run_handshake(directory, hostname, trusted_pem):
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(directory / "kiosk.pem")
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = ssl.create_default_context(cadata=trusted_pem).wrap_bio(to_client, to_server, server_hostname=hostname)
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    for peer in client, server, client, server:
        with suppress(ssl.SSLWantReadError):
            peer.do_handshake()
    return client.version()


@pytest.fixture
def trusted_pem(data_directory):
    tls.ensure_server_certificate(data_directory, HOSTNAMES)
    return (data_directory / "kiosk.crt").read_text()


def test_authority_survives_a_change_of_address_and_reports_uncovered_names(data_directory, trusted_pem):
    assert all(run_handshake(data_directory, name, trusted_pem) for name in HOSTNAMES)
    new_names = {"10.9.8.7", "203.0.113.200", "renamed.local"}
    notices = tls.ensure_server_certificate(data_directory, new_names | {"bank.example.com", "a.school"})
    assert all(run_handshake(data_directory, name, trusted_pem) for name in new_names)
    assert "does not cover a.school, bank.example.com." in notices[0]


@pytest.mark.parametrize("name", ["bank.example.com", "example.edu", "a.school", "198.51.100.1", "2001:db8::1"])
def test_certificate_outside_the_constraints_is_refused(data_directory, trusted_pem, name):
    names = x509.SubjectAlternativeName(
        [x509.IPAddress(ip_address(name)) if is_ip_address(name) else x509.DNSName(name)]
    )
    tls._write_certificate(data_directory / "kiosk.pem", names, data_directory / "kiosk-ca.pem")
    with pytest.raises(ssl.SSLCertVerificationError, match="subtree violation"):
        run_handshake(data_directory, name, trusted_pem)


def test_certificates_meet_apple_requirements_and_keys_are_private(data_directory, trusted_pem):
    server, ca = (tls.load_certificate(data_directory / name) for name in ("kiosk.pem", "kiosk-ca.pem"))
    assert ca.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert server.not_valid_after_utc - server.not_valid_before_utc <= timedelta(825)
    assert x509.OID_SERVER_AUTH in server.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert (data_directory / "kiosk-ca.pem").stat().st_mode & 0o077 == 0
    assert "PRIVATE" not in trusted_pem


def test_deleting_the_authority_reissues_the_server_certificate(data_directory, trusted_pem):
    (data_directory / "kiosk-ca.pem").unlink()
    assert "is new" in tls.ensure_server_certificate(data_directory, HOSTNAMES)[0]
    assert run_handshake(data_directory, "school", (data_directory / "kiosk.crt").read_text())


def test_self_signed_certificate_is_kept_until_the_address_changes(data_directory):
    old_certificate = tls._write_certificate(
        data_directory / "kiosk.pem", x509.SubjectAlternativeName([x509.DNSName("localhost")])
    )
    assert "self-signed" in tls.ensure_server_certificate(data_directory, {"localhost"})[0]
    assert tls.load_certificate(data_directory / "kiosk.pem") == old_certificate
    assert "is new" in tls.ensure_server_certificate(data_directory, {"localhost", "10.0.0.2"})[0]
    assert run_handshake(data_directory, "10.0.0.2", (data_directory / "kiosk.crt").read_text())
