#!/bin/sh
# Writes the files beside this script again, from synthetic tests and statements. README.md has
# the tools that it needs. Each report is named NAME.CODE.xml, after its run's exit code.
set -u
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d) && cd "$work" || exit 1
mkdir -p "$here/junit" "$here/in-toto"

report() {
    name=$1 && shift
    rm -f out.xml
    "$@" >/dev/null 2>&1
    code=$?
    sed "s|$work|.|g; s| hostname=\"[^\"]*\"||g" out.xml >"$here/junit/$name.$code.xml"
}
py() {
    printf 'import pytest\ndef test_a(): pass\n%b\n' "$2" >"test_$1.py"
    report "pytest_$1" pytest --junitxml out.xml --tb=no --reruns 2 "test_$1.py"
}
py passes '@pytest.mark.parametrize("n", [1, 2])\ndef test_b(n): pass'
py subtests 'def test_b(subtests):\n    for n in range(2):\n        with subtests.test(n=n): pass'
py exit 'def test_b(): pytest.exit("stop")'
py interrupted 'def test_b(): raise KeyboardInterrupt'
py rerun 'tries = []\ndef test_b():\n    tries.append(1)\n    assert len(tries) == 3'
py skipped 'def test_b(): pytest.skip()'

js() {
    echo "const { test, describe, it, after } = require('node:test'); $2" >"$1.cjs"
    report "node_$1" node --test --test-reporter junit --test-reporter-destination out.xml "$1.cjs"
}
js passes "describe('s', () => { it('a', () => {}); describe('t', () => { it('b', () => {}); it('c', () => {}) }) })"
js hook_threw "describe('s', () => { it('a', () => {}); after(() => { throw 1 }) })"
js parent_failed "test('parent', async (t) => { await t.test('child', () => {}); throw 1 })"

echo '{}' >package.json
echo "describe('s', () => { it('a', () => {}); it('a', () => {}); describe('t', () => { it('b', () => {}) }) })" >good.test.js
echo "throw 1" >broken.test.js
export JEST_JUNIT_OUTPUT_NAME=out.xml
report jest_passes jest --reporters "$NODE_PATH/jest-junit" -- good
report jest_broken_file jest --reporters "$NODE_PATH/jest-junit"
report mocha_xunit_passes mocha --reporter xunit -O output=out.xml good.test.js
report vitest_passes vitest run --globals --reporter junit --outputFile out.xml good

cd "$here/in-toto" || exit 1
subject=$(printf '2%.0s' $(seq 64))
echo '{"buildDefinition": {"buildType": "https://example.com/make", "externalParameters": {}},
  "runDetails": {"builder": {"id": "https://example.com/builder"}}}' >"$work/predicate.json"
export COSIGN_PASSWORD=
cosign generate-key-pair --output-key-prefix "$work/cosign" && cp "$work/cosign.pub" .
attest() {
    cosign attest-blob --key "$work/cosign.key" --predicate "$work/predicate.json" --hash "$subject" \
        --type slsaprovenance1 --use-signing-config=false --tlog-upload=false "$@" firmware.bin
}
attest --bundle cosign-bundle.json >/dev/null
attest --new-bundle-format=false --output-signature cosign.json

python3 - <<'END'
import base64, json
from pathlib import Path
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from securesystemslib.dsse import Envelope
from securesystemslib.signer import CryptoSigner

statement = base64.b64decode(json.loads(Path("cosign.json").read_text())["payload"])
for name, key in [
    ("ed25519", ed25519.Ed25519PrivateKey.generate()),
    ("ecdsa", ec.generate_private_key(ec.SECP256R1())),
    ("rsa", rsa.generate_private_key(65537, 3072)),
]:
    envelope = Envelope(statement, "application/vnd.in-toto+json", {})
    envelope.sign(CryptoSigner(key))
    Path(f"{name}.json").write_text(json.dumps(envelope.to_dict()))
    public = key.public_key().public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo)
    Path(f"{name}.pub").write_bytes(public)
END
rm -r "$work"
