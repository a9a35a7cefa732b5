"""A certificate authority for one run. Its key is never written anywhere."""

import os
import ssl
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from ipaddress import ip_address
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from holdwire.analysis import hosts

_PEM = serialization.Encoding.PEM
_LIFE = timedelta(days=90)
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN=Holdwire sandbox {os.urandom(4).hex()}")
        self.certificate = self._issue(
            self._name, self._key, x509.BasicConstraints(True, 0), _SIGNS_CERTIFICATES
        )
        self.context = lru_cache(512)(self._context)

    def _context(self, host: str) -> ssl.SSLContext:
        """The server's side of TLS for a host."""
        name, zone = hosts.normalise(host)
        names = {name, "localhost", "127.0.0.1", "::1"} if zone == "loopback" else {name}
        known = [x509.IPAddress(ip_address(n)) if hosts.address(n) else x509.DNSName(n) for n in names]
        key, password = ec.generate_private_key(ec.SECP256R1()), os.urandom(16).hex().encode()
        certificate = self._issue(
            x509.Name.from_rfc4514_string("O=Holdwire sandbox"),
            key,
            x509.SubjectAlternativeName(known),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0  # few programs resume a session, and each ticket takes time
        sealed = serialization.BestAvailableEncryption(password)
        with NamedTemporaryFile(buffering=0) as file:  # `ssl` takes a key from nothing but a file
            file.write(certificate + key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, sealed))
            context.load_cert_chain(file.name, password=password)
        return context

    def _issue(self, name: x509.Name, key: ec.EllipticCurvePrivateKey, *more: x509.ExtensionType) -> bytes:
        start = datetime.now(UTC) - timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, name, key.public_key(), x509.random_serial_number(), start, start + _LIFE
        )
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuers = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (own, issuers, *more):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)
