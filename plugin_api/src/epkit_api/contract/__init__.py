"""The provider contract. It grows only by optional members, behind a major.minor handshake."""
