"""Stands in for `ssl`, so that code which passes a context to `urlopen` runs.

The host verifies every certificate, whatever a context says.
"""

CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
PROTOCOL_TLS_CLIENT = 16
# urllib3 reads this when it is imported.
OPENSSL_VERSION = "none"


class SSLError(OSError):
    """Never raised: a failed handshake is a `URLError`."""


class SSLCertVerificationError(SSLError, ValueError):
    """Never raised, as `SSLError`."""


class SSLContext:
    """Holds settings that nothing reads."""

    def __init__(self, *_arguments: object, **_options: object) -> None:
        self.check_hostname = True
        self.verify_mode = CERT_REQUIRED


create_default_context = _create_unverified_context = SSLContext
