"""Verifies a registry with none of this project's code: OpenSSL's Ed25519, and RFC 6962 as written.

It follows docs/registry.md, checks every stored file against its JSON Schema, and ends by showing
that it can fail.

    python .ci/verify_registry.py REGISTRY TRUST_FILE SCHEMA_FOLDER
"""

import base64
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import jsonschema
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

SCHEMA_OF = {"negative": "negative-suite"}


def require(holds: bool, claim: str) -> None:
    if not holds:
        raise SystemExit(f"not so: {claim}")


def open_envelope(envelope: dict[str, Any], key: Ed25519PublicKey) -> dict[str, Any]:
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    [signature] = envelope["signatures"]
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    key.verify(base64.b64decode(signature["sig"]), signed)
    content: dict[str, Any] = json.loads(payload)
    return content


def tree_hash(leaves: list[bytes]) -> bytes:
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return hashlib.sha256(b"\1" + tree_hash(leaves[:split]) + tree_hash(leaves[split:])).digest()


def main(registry: Path, trust: Path, schemas: Path) -> None:
    def conforms(content: object, name: str) -> None:
        jsonschema.validate(content, json.loads((schemas / f"{name}.json").read_bytes()))

    digits = trust.read_text().split()[0].removeprefix("ed25519:")
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(digits))
    *lines, signed_checkpoint = (registry / "log.txt").read_bytes().splitlines()
    checkpoint = open_envelope(json.loads(signed_checkpoint), key)
    conforms(checkpoint, "checkpoint")
    require(checkpoint["size"] == len(lines) > 0, "the checkpoint counts every line")
    require(checkpoint["root"] == f"sha256:{tree_hash(lines).hex()}", "the root is the lines' root")

    for number, line in enumerate(lines, 1):
        stored = (registry / "events" / f"{number:06}.json").read_bytes()
        require(
            hashlib.sha256(stored).hexdigest().encode() == line.split()[1],
            f"event {number} is listed",
        )
        envelope = json.loads(stored)
        conforms(envelope, "event")
        statement = open_envelope(envelope, key)
        require(statement == envelope["statement"], f"event {number} shows what was signed")
        for subject in (s for s in statement["subject"] if s["name"].startswith("ev_")):
            evidence = (registry / "evidence" / f"{subject['name']}.json").read_bytes()
            _, kind, digest = subject["name"].split("_")
            require(
                hashlib.sha256(evidence).hexdigest() == digest == subject["digest"]["sha256"],
                f"{digest} is whole",
            )
            if kind != "bundle":
                conforms(json.loads(evidence), SCHEMA_OF.get(kind, kind))

    try:
        open_envelope({**envelope, "payload": base64.b64encode(b"{}").decode()}, key)
    except InvalidSignature:
        print(f"{len(lines)} events and their checkpoint verify independently")
    else:
        raise SystemExit("an altered payload was accepted")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
