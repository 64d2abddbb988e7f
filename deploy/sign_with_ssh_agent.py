#!/usr/bin/env python3
"""Signs for `laas key link` with an Ed25519 key that an SSH agent holds.

Usage: sign_with_ssh_agent.py KEY.pub            signs standard input
       sign_with_ssh_agent.py KEY.pub --public   prints the key as laas writes it

The agent is the one at SSH_AUTH_SOCK. Its protocol is that of OpenSSH's PROTOCOL.agent.
"""

import base64
import os
import socket
import sys
from pathlib import Path

SIGN_REQUEST, SIGN_RESPONSE = b"\x0d", b"\x0e"


def sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "big") + data


def main(file: str, *flags: str) -> None:
    kind, encoded = Path(file).read_text().split()[:2]
    if kind != "ssh-ed25519":
        sys.exit(f"{file} is not an Ed25519 public key")
    key = base64.b64decode(encoded)
    if flags == ("--public",):
        print(f"ed25519:{key[-32:].hex()}")
        return
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(os.environ["SSH_AUTH_SOCK"])
        agent.sendall(sized(SIGN_REQUEST + sized(key) + sized(sys.stdin.buffer.read()) + bytes(4)))
        stream = agent.makefile("rb")
        answer = stream.read(int.from_bytes(stream.read(4), "big"))
    if not answer.startswith(SIGN_RESPONSE):
        sys.exit("the agent did not sign; does `ssh-add -l` list the key?")
    sys.stdout.buffer.write(answer[-64:])


if __name__ == "__main__":
    main(*sys.argv[1:])
