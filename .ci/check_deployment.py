"""Runs the gate against a real PostgreSQL server, OpenSSL's certificates and an SSH agent.

Usage: check_deployment.py LAAS [CHECK...]

Everything is on loopback or in a temporary folder, and the data is synthetic.
"""

import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

from gates import PAYMENTS_IN_A_WINDOW, Gate, call, grant, laas, prepare, serving, workspace
from postgres import PASSWORD, Postgres, postgres, program, until

SIGNER = Path(__file__).resolve().parents[1] / "deploy/sign_with_ssh_agent.py"
READ = call("read", "al")
FAIL_AT_COMMIT = """
CREATE TABLE public.once (number int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION public.spoil() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO public.once VALUES (1); END';
CREATE EVENT TRIGGER spoil ON ddl_command_end EXECUTE FUNCTION public.spoil();
"""


def run(words: str) -> None:
    subprocess.run(words.split(), check=True, capture_output=True)


def verified(state: str, *flags: str) -> dict[str, object]:
    return dict(json.loads(laas("trace verify --json --state", state, *flags)))


def made(server: Postgres, name: str) -> str:
    """Makes a state in a new database, and gives the serving role's address for it."""
    laas("gate init --afresh --serving-role serving --state", server.database(name))
    return server.address(name, "serving")


def roles(server: Postgres) -> None:
    owner, state = server.database("roles"), server.address("roles", "serving")
    assert "no gate has kept" in laas("gate serve --trust trust.pub --state", owner, code=3)
    assert "no gate has kept" in laas("gate token new a --role proxy --state", owner, code=3)
    for role in ["owner", "postgres", "public"]:
        laas("gate init --serving-role", role, "--state", owner, code=3)
    laas("gate init --serving-role serving --state", owner)
    prepare(state)
    server.sql(f"CREATE ROLE deputy LOGIN NOINHERIT PASSWORD '{PASSWORD}' IN ROLE serving, owner")
    server.sql(f"CREATE ROLE sweeper LOGIN PASSWORD '{PASSWORD}' IN ROLE serving")
    server.sql("GRANT TRUNCATE ON laas.anchors TO sweeper", "roles")
    server.sql("GRANT USAGE ON SCHEMA laas TO deputy", "roles")
    server.sql("GRANT SELECT ON ALL TABLES IN SCHEMA laas TO deputy", "roles")
    for role in ["owner", "postgres", "deputy", "sweeper"]:
        flags = Gate("first", server.address("roles", role)).flags
        assert "could rewrite the trace" in laas("gate serve", *flags, code=3)
    for edit in [
        "UPDATE laas.trace SET entry = ''",
        "DELETE FROM laas.trace",
        "TRUNCATE laas.trace",
        "DELETE FROM laas.anchors",
        "UPDATE laas.payloads SET payload = ''",
        "ALTER TABLE laas.trace DISABLE TRIGGER append_only",
        "DROP TABLE laas.trace",
    ]:
        said = server.sql(edit, "roles", "serving")
        assert "permission denied" in said or "must be owner" in said, f"{edit}: {said}"
    assert "append-only" in server.sql("DELETE FROM laas.trace", "roles", "owner")
    wrong = state.replace(PASSWORD, PASSWORD + "x")
    assert "password authentication failed" in laas("gate queue --state", wrong, code=3)
    for slip in [f"{state}&password={PASSWORD}", state.removeprefix("postgres://")]:
        assert "address cannot be read" in laas("gate init --state", slip, code=3)
    os.environ.update(
        LAAS_GATE_STATE=state.replace(f":{PASSWORD}", ""), LAAS_GATE_PASSWORD=PASSWORD
    )
    laas("gate queue")
    os.environ["LAAS_GATE_STATE"] = state
    laas("gate serve --help")
    for misplaced in [
        "gate init",
        "gate backup",
        "gate restore --reason test",
        "gate queue --server",
    ]:
        laas(misplaced, state, code=3)
    del os.environ["LAAS_GATE_STATE"], os.environ["LAAS_GATE_PASSWORD"]


def moving(server: Postgres) -> None:
    laas("gate init --state ../file")
    token, old = prepare("../file"), Gate("old", "../file")
    grant("../file", "al", 2)
    with serving(old):
        assert all(old.dispatches(token, call("pay", "al", amount=5, to=to)) for to in range(10))
        assert old.dispatches(token, call("deploy", "al", build=1))
        assert not old.dispatches(token, call("deploy", "bo", build=2))
        before = verified("../file"), laas("gate queue --json --state ../file")
        laas("gate backup ../early.sqlite --state ../file")
        owner, state = server.database("moved"), server.address("moved", "serving")
        laas("gate move", owner, "--serving-role", "mistyped", "--state", "../file", code=3)
        assert laas("gate queue --json --state ../file") == before[1]
        # The database's commit fails, as it would if the command were killed just before it.
        assert server.sql(FAIL_AT_COMMIT, "moved") == ""
        laas("gate move", owner, "--state", "../file", code=3)
        Path("../copy").mkdir()
        shutil.copy("../early.sqlite", "../copy/gate.sqlite")
        assert "put back from a copy" in laas("gate queue --state ../copy", code=3)
        server.sql("DROP EVENT TRIGGER spoil", "moved")
        laas("gate move", owner, "--serving-role", "serving", "--state", "../file")
        assert old.send("/v1/decide", token, READ)[0] == 503
    for command in ["gate queue", "gate init"]:
        assert "has been moved" in laas(command, "--state", "../file", code=3)
    assert "--afresh" in laas("gate init --state ../other", code=3)
    laas("gate init --afresh --state ../other")
    assert "has a state already" in laas("gate move", owner, "--state", "../other", code=3)
    restore = "gate restore --reason test --json"
    rehearsal = f"{restore} --witnesses ../rehearsal"
    assert json.loads(laas(rehearsal, "../early.sqlite", "--state", "../early"))["lost"]
    assert (verified(state), laas("gate queue --json --state", state)) == before

    gates = Gate("first", state), Gate("second", state)
    with serving(*gates):
        payments = [call("pay", "al", amount=5, to=to) for to in range(10, 30)]
        paid = [gates[at % 2].dispatches(token, one) for at, one in enumerate(payments)]
        assert sum(paid) + 10 == PAYMENTS_IN_A_WINDOW
        deploys = [gates[at].dispatches(token, call("deploy", "al", build=3 + at)) for at in (0, 1)]
        assert deploys == [True, False]
        laas("gate backup ../backup.sqlite --state", state)
    replayed = verified(state)["replayed"]
    # Each restore ends this machine's use of the state before it, and not the gates'.
    for original, target in pairwise([state, "../restored", server.database("restored")]):
        assert json.loads(laas(restore, "../backup.sqlite", "--state", target))["lost"]
        assert verified(target)["replayed"] == replayed
        assert "its witness has seen" in laas("trace verify --state", original, code=1)
        assert "put back from a copy" in laas("gate queue --state", original, code=3)
    with serving(*gates):
        assert gates[0].dispatches(token, READ)


def going_back(server: Postgres, witness: str = "kept") -> None:
    """A failover that loses commits, which only one of the two gates has seen."""
    state = made(server, witness)
    token, gates = prepare(state), (Gate("first", state), Gate("second", state))
    grant(state, "al", 1)
    server.snapshot()
    with serving(gates[0]):
        assert gates[0].dispatches(token, call("deploy", "al", build=1))
        if witness == "lost":
            shutil.rmtree("../first")
            until(lambda: "is gone" in gates[0].log.read_text(), "the gate to miss its witness")
        server.put_back()
        until(lambda: "put back from a copy" in gates[0].log.read_text(), "the gate to notice")
        assert "put back from a copy" in laas("gate serve", *gates[1].flags, code=3)
        laas("gate restore --reason failover --state", state)
        if witness == "lost":
            gates[0].stop(kill=True)
            gates[0].launch()
        gates[0].await_health(200)
        assert gates[0].send("/v1/decide", token, READ)[0] == 401
        assert not gates[0].dispatches(prepare(state), call("deploy", "al", build=2))


def going_back_unwitnessed(server: Postgres) -> None:
    """A running gate knows what it has seen, even once its witness is gone."""
    going_back(server, "lost")


def going_back_under_a_command(server: Postgres) -> None:
    """It is not given the gate's folder of witnesses, and no gate runs."""
    Path("deploy.json").write_text(json.dumps(call("deploy", "al", build=2)))
    keys = Path(os.environ["LAAS_KEY_DIR"])
    for name in ["before_any_gate", "as_another_user", "on_another_machine"]:
        token, gate = prepare(state := made(server, name)), Gate(name, state)
        grant(state, "al", 1)
        if name != "before_any_gate":
            with serving(gate):
                gate.stop()
        server.snapshot()
        with serving(gate):
            assert gate.dispatches(token, call("deploy", "al", build=1))
        server.put_back()
        if name != "before_any_gate":
            (keys / "witnesses/other-folders").unlink()
        if name == "on_another_machine":
            shutil.rmtree(f"../{name}")
            assert "has restarted" in laas("gate serve", *gate.flags, code=3)
        for flags in ["", "--witnesses ../other"]:
            said = laas(f"gate decide deploy.json --trust trust.pub {flags} --state", state, code=3)
            assert "put back from a copy" in said
        laas("gate restore --reason test --state", state)
        laas("gate queue --state", state)


def an_earlier_build(server: Postgres) -> None:
    state = made(server, "earlier")
    server.sql(
        "DROP TABLE laas.asked, laas.untrusted; UPDATE laas.gate SET witness = ''", "earlier"
    )
    assert "as its owner" in laas("gate queue --state", state, code=3)
    laas("gate init --serving-role serving --state", server.address("earlier", "owner"))
    token = prepare(state)
    with serving(gate := Gate("first", state)):
        assert gate.dispatches(token, READ)


def copies(server: Postgres) -> None:
    """A copy is known for one though no witness has seen more than it holds."""
    prepare(made(server, "original"))
    assert server.sql("CREATE DATABASE clone TEMPLATE original OWNER owner") == ""
    server.database("dumped")
    dump = subprocess.check_output([program("pg_dump"), server.address("original")])
    load = [program("psql"), "-Xq", server.address("dumped")]
    subprocess.run(load, input=dump, check=True, capture_output=True)
    for name in ["clone", "dumped"]:
        copy = Gate(name, server.address(name, "serving"))
        assert "not the one that it was made in" in laas("gate serve", *copy.flags, code=3)


def failover(server: Postgres, synchronous: bool = True) -> None:
    name = "waited" if synchronous else "hurried"
    old = made(server, name)
    token = prepare(old)
    Path("kept").mkdir()
    with server.standby(synchronous) as standby:
        state = old.replace(f"/{name}", f",127.0.0.1:{standby.port}/{name}")
        gate = Gate("first", state, "--anchors-to", "kept")
        with serving(gate):
            assert gate.dispatches(token, READ)
            server.stop()
            assert standby.sql("SELECT pg_promote()") == "t"
            if not synchronous:
                until(lambda: "no running gate has vouched" in gate.log.read_text(), "a refusal")
                laas("gate restore --reason test --state", state)
                gate.await_health(200)
                assert gate.send("/v1/decide", token, READ)[0] == 401
                return
            until(lambda: gate.send("/v1/decide", token, READ)[0] == 200, "it to go on")
            until(partial(has_more_than, 1), "an anchor of the failover")
            (server.folder / "data/postgresql.auto.conf").write_text("")
            server.start()
            assert "hosts take writes" in laas("gate queue --state", state, code=3)
            gate.await_health(503)
            late = Gate("second", old, "--anchors-to", "kept")
            assert "put back from a copy" in laas("gate serve", *late.flags, code=3)
            server.stop()
            gate.await_health(200)


def failover_that_may_lose_commits(server: Postgres) -> None:
    failover(server, synchronous=False)


def two_primaries(server: Postgres) -> None:
    old = made(server, "rivals")
    token = prepare(old)
    with server.standby(synchronous=False) as standby:
        state = old.replace("/rivals", f",127.0.0.1:{standby.port}/rivals")
        with serving(gate := Gate("first", state)):
            assert gate.dispatches(token, READ)
            assert standby.sql("SELECT pg_promote()") == "t"
            status, answer = gate.send("/v1/decide", token, READ)
            assert status == 503 and "hosts take writes" in answer["error"], answer


def going_back_under_a_paused_gate(server: Postgres) -> None:
    """Only the archive has seen what was lost."""
    token = prepare(state := made(server, "paused"))
    Path("kept").mkdir()
    paused, other = (Gate(name, state, "--anchors-to", "kept") for name in ["first", "second"])
    with serving(paused):
        assert paused.process
        paused.process.send_signal(signal.SIGSTOP)
        server.snapshot()
        with serving(other):
            assert other.dispatches(token, READ)
            other.stop()
        shutil.rmtree("../second")
        server.put_back()
        paused.process.send_signal(signal.SIGCONT)

        def is_shut() -> bool:
            status, answer = paused.send("/v1/decide", token, READ)
            assert status == 503
            return "which its archive has" in answer["error"]

        until(is_shut, "the gate to read its archive")


def clocks(server: Postgres) -> None:
    """The database's clock is replaced, in that database alone, by one that is off."""
    token = prepare(state := made(server, "clocks"))
    server.sql("ALTER FUNCTION pg_catalog.clock_timestamp RENAME TO true_time", "clocks")

    def set_off(seconds: int) -> None:
        clock = "CREATE OR REPLACE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz"
        assert server.sql(f"{clock} RETURN true_time() + '{seconds} s'", "clocks") == ""

    set_off(30)
    with serving(gate := Gate("first", state)):
        for seconds in [120, -120]:
            assert gate.dispatches(token, READ)
            set_off(seconds)
            gate.await_health(503)
            assert gate.send("/v1/decide", token, READ)[0] == 503
            assert "differ by more than a minute" in laas("gate queue --state", state, code=3)
            set_off(0)
            gate.await_health(200)


def a_gate_that_hangs(server: Postgres) -> None:
    state = made(server, "hangs")
    token, gates = prepare(state), (Gate("first", state), Gate("second", state))
    with serving(*gates):
        # It is stopped while it waits for the lock, which it is then given.
        holder = ["psql", "-XAtq", state]
        with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as psql:
            assert psql.stdin and gates[0].process
            psql.stdin.write(b"SELECT pg_advisory_lock(1818321267, 0);\n")
            psql.stdin.flush()
            waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
            until(lambda: server.sql(waiting) == "2", "both gates to wait")
            gates[0].process.send_signal(signal.SIGSTOP)
        assert gates[1].dispatches(token, READ)
        gates[0].process.send_signal(signal.SIGCONT)
        until(lambda: gates[0].send("/v1/decide", token, READ)[0] == 200, "it to recover")
    verified(state)


def certify(name: str, host: str) -> None:
    """An authority NAME-ca.pem, and its certificate NAME.pem for a host."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    usage = "-addext keyUsage=keyCertSign"
    run(f"{new} -subj /CN={name}-ca {usage} -keyout {name}-ca.key -out {name}-ca.pem")
    leaf = f"-addext subjectAltName={host} -addext basicConstraints=CA:FALSE"
    signed = f"-CA {name}-ca.pem -CAkey {name}-ca.key"
    run(f"{new} -subj /CN={name} {leaf} {signed} -keyout {name}.key -out {name}.pem")


def client_certificate(server: Postgres) -> str:
    """Has the server take only a certificate from the serving role, and gives an address with it."""
    certify("serving", "DNS:serving")
    server.own(Path(shutil.copy("serving-ca.pem", server.folder / "data/clients.crt")))
    access = server.folder / "data/pg_hba.conf"
    access.write_text("hostssl tls serving 127.0.0.1/32 cert\n" + access.read_text())
    server.stop()
    server.settings.append("ssl_ca_file=clients.crt")
    server.start()
    bare = f"postgres://serving@127.0.0.1:{server.port}/tls?sslrootcert=database-ca.pem"
    for files, why in [
        ("", "requires a valid client certificate"),
        ("&sslcert=serving.pem", "both `sslcert` and `sslkey`"),
        ("&sslcert=serving.pem&sslkey=gate.key", "TLS cannot be set up"),
        ("&sslcert=gate.pem&sslkey=gate.key", "cannot reach its database"),
    ]:
        assert why in laas("gate queue --state", bare + files, code=3)
    return bare + "&sslcert=serving.pem&sslkey=serving.key"


def tls(server: Postgres) -> None:
    for name in ["database", "gate", "renewed"]:
        certify(name, "IP:127.0.0.1")
    plain = server.database("tls")
    assert "TLS" in laas("gate init --state", f"{plain}?sslmode=require", code=3)
    for source, name in [("database.pem", "server.crt"), ("database.key", "server.key")]:
        server.own(Path(shutil.copy(source, server.folder / "data" / name)))
    server.stop()
    server.settings.append("ssl=on")
    server.start()
    state = f"{plain}?sslrootcert=database-ca.pem"
    by_name = state.replace("127.0.0.1", "localhost")
    for wrong in [f"{plain}?sslmode=require", f"{plain}?sslrootcert=gate-ca.pem", by_name]:
        assert "certificate" in laas("gate init --state", wrong, code=3)
    laas("gate init --serving-role serving --state", state)
    state = client_certificate(server)

    token = prepare(state)
    gate = Gate("first", state, "--tls-cert", "gate.pem", "--tls-key", "gate.key")
    gate.tls = ssl.create_default_context(cafile="gate-ca.pem")
    with serving(gate):
        assert gate.dispatches(token, READ)
        sessions = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'laas'"
        assert server.sql(f"SELECT bool_and(ssl) FROM {sessions}") == "t"
        Path("read.json").write_text(json.dumps(READ))
        client = f"gate decide read.json --server https://127.0.0.1:{gate.port}"
        os.environ["LAAS_GATE_TOKEN"] = token
        laas(client, code=3)
        os.environ["SSL_CERT_FILE"] = "gate-ca.pem"
        laas(client)
        del os.environ["SSL_CERT_FILE"], os.environ["LAAS_GATE_TOKEN"]
        for kind in ["pem", "key"]:
            shutil.copy(f"renewed.{kind}", f"gate.{kind}")
        gate.tls = ssl.create_default_context(cafile="renewed-ca.pem")
        assert gate.dispatches(token, READ)
        gate.tls = None
        assert gate.send("/health")[0] == 0


def outside_keys(_: Postgres) -> None:
    """A gate's key is replaced, while it runs, by one that an SSH agent holds."""
    laas("gate init --state ../file")
    token, gate = prepare("../file"), Gate("first", "../file", "--anchor-every", "1s")
    keys = json.loads(laas("key list --json"))["results"]
    old = next(key["key"] for key in keys if key["name"] == "gate")
    socket = os.environ["SSH_AUTH_SOCK"] = str(Path("../agent").resolve())
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id"], check=True)
            until(Path(socket).exists, "the agent")
            run("ssh-add id")
            signer = f"{sys.executable} {SIGNER} {Path('id.pub').resolve()}"
            new = subprocess.check_output([*signer.split(), "--public"], text=True).strip()
            other = "ed25519:" + "1" * 64
            assert "no signature by" in laas("key link", other, "--program", signer, code=3)
            with serving(gate):
                laas("key link", new, "--program", signer)
                laas("key add --name gate --role gate", new)
                laas("key revoke --compromised --reason test", old)
                assert gate.dispatches(token, READ)
                gate.stop()
                assert verified("../file")["unanchored"] == 0
                gate.start()
                run("ssh-add -D")
                until(lambda: gate.send("/v1/decide", token, READ)[0] == 503, "the gate to stop")
                run("ssh-add id")
                gate.await_health(200)
                assert gate.dispatches(token, READ)
        finally:
            agent.terminate()


def mounted_keys(_: Postgres) -> None:
    """The layout that Kubernetes gives a Secret's volume, with its default mode."""
    laas("gate init --state ../file")
    keys, mounted = Path(os.environ["LAAS_KEY_DIR"]), Path("../mounted").resolve()
    shutil.copytree(keys, mounted / "..2027_01_01_00_00_00.1")
    (mounted / "..data").symlink_to("..2027_01_01_00_00_00.1")
    for key in keys.glob("*.key"):
        (mounted / key.name).symlink_to(f"..data/{key.name}")
        for copy in [key, mounted / key.name]:
            copy.chmod(0o644)
    gate = Gate("first", "../file")
    assert "others can read" in laas("gate serve", *gate.flags, code=3)
    os.environ["LAAS_KEY_DIR"] = str(mounted)
    with serving(gate):
        gate.stop()


def has_more_than(count: int) -> bool:
    return len(os.listdir("kept")) > count


def anchors(server: Postgres) -> None:
    state = made(server, "anchors")
    token = prepare(state)
    server.snapshot()
    script = 'case $1 in put) cat > "kept/$2";; get) cat "kept/$2";; list) ls -l kept;; esac'
    Path("keep.sh").write_text(script)
    ways = [("--anchors-to", "kept"), ("--anchors-command", "sh keep.sh")]
    serve = "gate serve --trust trust.pub --witnesses ../fresh --state"
    for way in ways:
        assert "archive cannot be used" in laas(serve, state, *way, code=3)
    Path("kept").mkdir()
    for way in ways:
        gate, count = Gate("first", state, "--anchor-every", "1s", *way), len(os.listdir("kept"))
        with serving(gate):
            assert gate.dispatches(token, READ)
            until(partial(has_more_than, count), "an anchor")
            gate.stop()
    assert verified(state, "--anchors", "kept")["anchors"] == len(os.listdir("kept"))
    shutil.copytree("kept", "years/2027")
    shutil.rmtree("../fresh")
    Path("blind.sh").write_text(script.replace("ls -l kept", "true"))
    assert "leaves out" in laas(serve, state, "--anchors-command", "sh blind.sh", code=3)
    shutil.rmtree("../fresh")
    # An anchor of a copy that was restored elsewhere, and so has a later epoch.
    with serving(gate := Gate("first", state, *ways[0])):
        last = max(Path("kept").iterdir())
        foreign = last.with_name(f"anchor-{1:016}-{1:010}.json")
        shutil.copy(last, foreign)
        gate.await_health(503)
    foreign.unlink()
    shutil.rmtree("../first")
    server.put_back()
    for way in ways:
        assert "which its archive has" in laas(serve, state, *way, code=3)
        server.sql("UPDATE laas.gate SET shut = NULL", "anchors")
    verify = "trace verify --anchors years --state"
    assert "that was kept" in laas(verify, state, code=1)
    *_, before, newest = sorted(Path("years/2027").iterdir())
    for damaged, said in [("", "not a list of anchors"), (before.read_text(), "its name says")]:
        newest.write_text(damaged)
        assert said in laas(verify, state, code=3)
    # The anchors are filed where the gate does not look for them.
    shutil.rmtree("kept")
    Path("years").rename("kept")
    for way in ways:
        assert "may hold only anchors" in laas(serve, state, *way, code=3)


CHECKS = [
    roles,
    moving,
    going_back,
    going_back_unwitnessed,
    going_back_under_a_paused_gate,
    going_back_under_a_command,
    an_earlier_build,
    copies,
    failover,
    failover_that_may_lose_commits,
    two_primaries,
    clocks,
    a_gate_that_hangs,
    outside_keys,
    mounted_keys,
    anchors,
    tls,
]


def main(binary: Path, names: list[str]) -> None:
    with postgres() as server:
        for check in CHECKS:
            if check.__name__ in names or not names:
                with workspace(binary):
                    check(server)
                print(f"{check.__name__}: passed", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
