"""A cluster's certificate authority, and the kubeconfig of each of its users."""

import json
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LIFETIME = timedelta(days=365)
_PEM = serialization.Encoding.PEM


class Authority:
    """Signs certificates, and writes each with its key into a folder. Its own key is never written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=podbay-cluster")
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
        builder = self._builder(self._name, self._key).add_extension(signs_certificates, critical=True)
        self._write_certificate("ca", builder.add_extension(x509.BasicConstraints(True, 0), critical=True))

    def issue(
        self, name: str, subject: str, hosts: Sequence[str] = (), addresses: Sequence[str] = ()
    ) -> None:
        """Write NAME.crt and NAME.key."""
        key = ec.generate_private_key(ec.SECP256R1())
        others = [
            *map(x509.DNSName, hosts or [name]),
            *(x509.IPAddress(ip_address(each)) for each in addresses),
        ]
        builder = self._builder(x509.Name.from_rfc4514_string(subject), key)
        self._write_certificate(name, builder.add_extension(x509.SubjectAlternativeName(others), False))
        plain = (serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        (self._folder / f"{name}.key").write_bytes(key.private_bytes(_PEM, *plain))

    def write_kubeconfig(self, file: Path, user: str, server: str, namespace: str = "default") -> None:
        """Write a kubeconfig that holds all that it needs, for a user who has a certificate."""
        ca, certificate, key = (
            b64encode((self._folder / name).read_bytes()).decode()
            for name in ("ca.crt", f"{user}.crt", f"{user}.key")
        )
        context = {"cluster": "cluster", "user": user, "namespace": namespace}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "cluster",
            "contexts": [{"name": "cluster", "context": context}],
            "clusters": [
                {"name": "cluster", "cluster": {"server": server, "certificate-authority-data": ca}}
            ],
            "users": [
                {"name": user, "user": {"client-certificate-data": certificate, "client-key-data": key}}
            ],
        }
        file.write_text(json.dumps(kubeconfig))

    def _builder(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        )

    def _write_certificate(self, name: str, builder: x509.CertificateBuilder) -> None:
        certificate = builder.sign(self._key, hashes.SHA256())
        (self._folder / f"{name}.crt").write_bytes(certificate.public_bytes(_PEM))
