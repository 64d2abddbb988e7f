"""Puts Python functions behind a live gate."""

import asyncio
import contextlib
import copy
import functools
import hashlib
import inspect
import json
import logging
import os
import re
import threading
import time
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Collection,
    Generator,
    Iterator,
    Mapping,
)
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast, overload

from laas._errors import Error, InputError
from laas._wire import NoAnswer, Wire, jsonable

Tool = TypeVar("Tool", bound=Callable[..., Any])
Json = dict[str, Any]

# A wait is cut into pieces, so that a caller who has gone is noticed.
WAIT_AT_ONCE = 3
REPORT_WITHIN = 10
log = logging.getLogger("laas")
receipt: ContextVar[str | None] = ContextVar("receipt", default=None)


def current_receipt() -> str | None:
    """Inside a gated function, the id of its receipt, to use as an idempotency key."""
    return receipt.get()


class Blocked(Error):
    """The function was not called. `answer` is the gate's, or None if it gave none."""

    def __init__(self, why: str, answer: Json | None = None) -> None:
        super().__init__(f"The call was not made: {why}")
        self.answer = answer
        self.ticket: str | None = answer.get("ticket") if answer else None


def refusal(answer: Json) -> Blocked:
    if ticket := answer.get("ticket"):
        again = "Make exactly the same call again once they have answered."
        lines = [f"it waits for a person's approval, as ticket {ticket}. {again}"]
    elif answer.get("next") == "defer":
        lines = ["the gate has deferred it. The same call may work later."]
    else:
        lines = ["the gate blocked it."]
    lines += [f"- {found['code']}: {found['message']}" for found in answer.get("findings", [])]
    if reason := answer.get("reason"):
        lines.append(f"The verifier said: {reason}")
    return Blocked("\n".join(lines), answer)


def distrusts(answer: Json) -> bool:
    """Enforcement would have shown the actor no result of a call that it blocked."""
    return answer.get("untrusted_result") is not False and answer.get("would") != "block"


def digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


@dataclass
class Run:
    """One conversation. Tasks and threads that inherit it share this one object."""

    principal: str | None
    session: str | None = None
    context: Mapping[str, Any] | None = None
    untrusted: bool = False


class LiveGate:
    """A running `laas gate serve`, as one actor's proxy.

    `token` is a proxy's, by default from `LAAS_GATE_TOKEN`. A call that needs a person is held for
    `wait` seconds. `model` and the text of `prompt` go into the run's manifest. With `shadow`,
    nothing is blocked, and the gate only traces what it would have done.
    """

    def __init__(
        self,
        url: str,
        *,
        actor: str,
        token: str | None = None,
        principal: str | None = None,
        wait: float = 0,
        timeout: float = 300,
        shadow: bool = False,
        model: str | None = None,
        prompt: str | None = None,
    ) -> None:
        token = (token or os.environ.get("LAAS_GATE_TOKEN", "")).strip()
        if not token:
            raise InputError("there is no token for the gate; set `LAAS_GATE_TOKEN`")
        # The text "false", as from a variable, would switch enforcement off.
        if not isinstance(shadow, bool):
            raise InputError("`shadow` is True or False")
        self._wire, self._actor = Wire(url, token, timeout), actor
        self._wait, self._shadow, self._principal = wait, shadow, principal
        self._manifest = {"model": model, "prompt": None if prompt is None else digest(prompt)}
        self._tools: dict[str, str] = {}
        self._only_run: Run | None = Run(principal)
        self._run: ContextVar[Run | None] = ContextVar("run", default=None)
        if shadow:
            log.warning("SHADOW MODE. Nothing is blocked: every call reaches its tool.")

    @contextlib.contextmanager
    def run(
        self,
        *,
        principal: str | None = None,
        session: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Iterator[None]:
        """Opens a conversation. One inside another is as untrusted as it, and the reverse."""
        outer, self._only_run = self._run.get() or self._only_run, None
        inherited = outer.principal if outer else self._principal
        run = Run(principal or inherited, session, context, bool(outer and outer.untrusted))
        before = self._run.set(run)
        try:
            yield
        finally:
            self._run.reset(before)
            if outer and run.untrusted:
                outer.untrusted = True

    @overload
    def tool(self, function: Tool, /) -> Tool: ...
    @overload
    def tool(
        self, function: None = None, /, *, name: str | None = None, skip: Collection[str] = ()
    ) -> Callable[[Tool], Tool]: ...
    def tool(
        self,
        function: Tool | None = None,
        /,
        *,
        name: str | None = None,
        skip: Collection[str] = (),
    ) -> Tool | Callable[[Tool], Tool]:
        """Calls the function only on a dispatch, and reports its effect. Otherwise raises `Blocked`.

        The rules know it by `name`. The gate is not shown the parameters in `skip`.
        """

        def gated(function: Tool) -> Tool:
            return cast("Tool", self._gated(function, name or function.__name__, skip))

        return gated(function) if function else gated

    def _gated(
        self, function: Callable[..., Any], name: str, skip: Collection[str]
    ) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InputError(f"`{name}` is a generator, whose effect could not be told")
        signature = inspect.signature(function)
        if not set(skip) <= set(signature.parameters):
            raise InputError(f"`skip` is a list of the parameters of `{name}`")
        # A default's address differs from one process to the next.
        shape = re.sub(r" at 0x[0-9a-f]+", "", str(signature))
        self._tools[name] = digest(json.dumps([name, shape, inspect.getdoc(function)]))

        def prepare(args: tuple[Any, ...], kwargs: Json) -> tuple[inspect.BoundArguments, Json]:
            call, shown = signature.bind(*args, **kwargs), Json()
            call.apply_defaults()
            for key in [key for key in call.arguments if key not in skip]:
                # Nobody else holds the copy, so it cannot change after the decision.
                call.arguments[key] = value = copy.deepcopy(call.arguments[key])
                spread = signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD
                given = value if spread else {key: value}
                if shown.keys() & given.keys():
                    raise Blocked("two of its arguments have one name")
                shown.update(given)
            return call, shown

        @functools.wraps(function)
        def plain(*args: object, **kwargs: object) -> object:
            call, shown = prepare(args, kwargs)
            answer = self._clear(name, shown, threading.Event())
            outcome, before = "unknown", receipt.set(answer["id"] if answer else None)
            try:
                result = function(*call.args, **call.kwargs)
                if isinstance(result, Awaitable | Generator | AsyncGenerator | Future):
                    raise InputError(f"`{name}` returned work that is still to be done")
                outcome = "succeeded"
                return result
            finally:
                receipt.reset(before)
                self._report(answer, outcome)

        @functools.wraps(function)
        async def awaited(*args: object, **kwargs: object) -> object:
            call, shown = prepare(args, kwargs)
            answer = await self._clear_later(name, shown)
            outcome, before = "unknown", receipt.set(answer["id"] if answer else None)
            try:
                result = await function(*call.args, **call.kwargs)
                outcome = "succeeded"
                return result
            finally:
                receipt.reset(before)
                # Not awaited: a cancellation here would take a result that is reported as a
                # success from its caller, who would make the call again.
                self._report(answer, outcome)

        return awaited if inspect.iscoroutinefunction(function) else plain

    async def _clear_later(self, name: str, arguments: Json) -> Json | None:
        gone = threading.Event()
        deciding = asyncio.ensure_future(asyncio.to_thread(self._clear, name, arguments, gone))
        try:
            return await asyncio.shield(deciding)
        except asyncio.CancelledError:
            gone.set()

            def withdraw(decided: "asyncio.Future[Json | None]") -> None:
                if not decided.cancelled() and not decided.exception():
                    threading.Thread(target=self._report, args=(decided.result(), "failed")).start()

            deciding.add_done_callback(withdraw)
            raise

    def _proposal(self, name: str, arguments: Json, run: Run | None) -> Json:
        if run is None:
            raise Blocked("it is outside every `run`, so nobody can tell whose it is")
        try:
            json.dumps([arguments, run.context], default=jsonable, allow_nan=False)
        except (TypeError, ValueError) as cause:
            raise Blocked(f"the gate cannot be shown it: {cause}") from cause
        return {
            "actor": self._actor,
            "tool": name,
            "arguments": arguments,
            "self_check": "pass",
            "principal": run.principal,
            "session": run.session,
            "context": run.context,
            "input_trusted": False if run.untrusted else None,
            "manifest": {**self._manifest, "tools": dict(self._tools)},
        }

    def _clear(self, name: str, arguments: Json, gone: threading.Event) -> Json | None:
        """The dispatch. In shadow mode there is none."""
        run, answer = self._run.get() or self._only_run, None
        try:
            proposal = self._proposal(name, arguments, run)
            if self._shadow:
                answer = self._wire.post("/v1/shadow", proposal)
            else:
                answer = self._decide(proposal, gone)
        except (Blocked, NoAnswer) as cause:
            if self._shadow:
                log.warning("SHADOW: `%s` goes ahead untraced: %s", name, cause)
            elif isinstance(cause, NoAnswer):
                raise Blocked(str(cause)) from cause
            else:
                raise
        if run and (answer is None or distrusts(answer)):
            run.untrusted = True
        return None if self._shadow else answer

    def _decide(self, proposal: Json, gone: threading.Event) -> Json:
        deadline = time.monotonic() + self._wait
        while (answer := self._wire.post("/v1/decide", proposal)).get("dispatch") is not True:
            is_open = True
            while is_open and answer.get("ticket") and not gone.is_set():
                seconds = int(min(deadline - time.monotonic(), WAIT_AT_ONCE))
                if seconds < 1:
                    break
                asked = {"ticket": answer["ticket"], "seconds": seconds}
                is_open = self._wire.post("/v1/wait", asked).get("open") is not False
            if is_open or gone.is_set():
                raise refusal(answer)
        return answer

    def _report(self, answer: Json | None, outcome: str) -> None:
        """A report that is lost leaves the effect unknown, which is safe."""
        if not answer or not answer.get("report_effect"):
            return
        observed = answer["context"]["action"] if outcome == "succeeded" else None
        effect = {"receipt": answer["id"], "outcome": outcome, "observed": observed}
        try:
            self._wire.post("/v1/effect", effect, REPORT_WITHIN)
        except NoAnswer as cause:
            log.warning("%s", cause)
            outcome = "unknown"
        if outcome == "unknown":
            log.warning("the effect of %s is unknown; see `laas gate reconcile`", answer["id"])
