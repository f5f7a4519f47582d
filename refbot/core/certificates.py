"""Collects the certificate authorities that refbot trusts, for providers, GitHub's API and git."""

import re
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # imported only when a connection is made, so that a replay starts quickly
    import ssl

FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\s\w+/=]+-----END CERTIFICATE-----")


def names_authorities(env: Mapping[str, str]) -> bool:
    """Return True if the environment names certificate authorities to trust."""
    return any(env.get(name) for name in (*FILE_VARIABLES, "SSL_CERT_DIR"))


def trusted_certificates(env: Mapping[str, str]) -> str:
    """Return, as PEM, the public authorities, the system's, and those that the environment names.

    A file that cannot be read is skipped, as a container often inherits a path that exists only on its host.
    """
    import ssl

    import certifi

    system = ssl.get_default_verify_paths()
    files = [certifi.where(), system.openssl_cafile, *(env.get(name, "") for name in FILE_VARIABLES)]
    paths = [Path(file) for file in files if file]
    for folder in filter(None, {system.openssl_capath, *env.get("SSL_CERT_DIR", "").split(":")}):
        paths += Path(folder).glob("*.[0-9]")  # OpenSSL names each certificate by a hash and a number
    found: dict[bytes, bytes] = {}
    for path in paths:
        with suppress(OSError):
            found |= {b"".join(one.split()): one for one in _CERTIFICATE.findall(path.read_bytes())}
    return b"\n".join(found.values()).decode() + "\n"


def write_bundle(env: Mapping[str, str], folder: tempfile.TemporaryDirectory[str]) -> str:
    """Write the trusted certificates to a file in `folder`, and return its path."""
    bundle = Path(folder.name, "trusted.pem")
    bundle.write_text(trusted_certificates(env))
    return str(bundle)


def tls_context(env: Mapping[str, str]) -> "ssl.SSLContext":
    """Return a TLS context that trusts these certificates, and on macOS and Windows also the system's own store."""
    import ssl

    if sys.platform in ("darwin", "win32"):
        import truststore

        context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=trusted_certificates(env))
        return context
    return ssl.create_default_context(cadata=trusted_certificates(env))
