"""Private keys, and a certificate for loopback."""

from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from .ports import LOOPBACK

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


def new_p256_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def private_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@cache
def certificate() -> tuple[bytes, bytes]:
    """Returns a self-signed certificate for loopback, and its key, as PEM."""
    key = new_p256_key()
    now = datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=bench")
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now, now + timedelta(days=1)
    )
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))])
    signed = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM), private_pem(key)
