"""Runs the OpenAI Agents SDK and LangGraph, with scripted models, behind `laas.LiveGate`.

Usage: check_agents.py LAAS

It needs the `laas` package. No model is called, and nothing leaves loopback.
"""

import asyncio
import contextlib
import json
import sys
from collections.abc import Callable
from pathlib import Path

import laas
from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from gated_bank import empty_workspace, expect, says
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

# Has a model ask for one transfer, and gives what the model is then told.
Turn = Callable[[str, int], str]


def openai_agents(gate: laas.LiveGate, sent: list[str]) -> Turn:
    def explain(context: RunContextWrapper[None], error: Exception) -> str:
        return str(error) if isinstance(error, laas.Blocked) else "The outcome is unknown."

    @function_tool(timeout=8, failure_error_function=explain)
    @gate.tool
    async def transfer(to: str, amount: int) -> str:
        """Moves money."""
        sent.append(to)
        await asyncio.sleep(60 if to == "own/slow" else 0)
        return "sent"

    def turn(to: str, amount: int) -> str:
        call = function_call("transfer", json.dumps({"to": to, "amount": amount}), call_id="1")
        model = ScriptedModel([[call], [assistant_message("done")]])
        agent = Agent[None](name="payments", model=model, tools=[transfer])
        run = Runner.run(agent, "Pay", run_config=RunConfig(tracing_disabled=True))
        return str(asyncio.run(run).to_input_list()[2].get("output"))

    return turn


def langgraph(gate: laas.LiveGate, sent: list[str]) -> Turn:
    @tool
    @gate.tool
    def transfer(to: str, amount: int) -> str:
        """Moves money."""
        sent.append(to)
        if to == "own/slow":
            raise TimeoutError("timed out")
        return "sent"

    def turn(to: str, amount: int) -> str:
        call = {"name": "transfer", "args": {"to": to, "amount": amount}, "id": "1"}
        model = GenericFakeChatModel(messages=iter([AIMessage("", tool_calls=[call]), "done"]))

        def think(state: MessagesState) -> dict[str, list[BaseMessage]]:
            return {"messages": [model.invoke(state["messages"])]}

        graph = StateGraph(MessagesState).add_node("model", think)
        graph.add_node(
            "tools", ToolNode([transfer], handle_tool_errors=(laas.Blocked, TimeoutError))
        )
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        return str(
            graph.compile()
            .invoke(MessagesState(messages=[AIMessage("Pay")]))["messages"][2]
            .content
        )

    return turn


def check(program: Path, framework: Callable[[laas.LiveGate, list[str]], Turn]) -> None:
    with empty_workspace(program) as here, contextlib.ExitStack() as server:
        here.stock()
        gate, sent = laas.LiveGate(server.enter_context(here.gate()), actor="agent"), list[str]()
        turn = framework(gate, sent)
        with gate.run(principal="al", context={"request": "Pay Bo"}):
            expect([turn("own/b", 5), turn("own/b", 5)], ["sent", "sent"])
            says(turn("own/b", 5000), "not made", "for al: Pay Bo")
            says(turn("other/c", 7), "ticket")
            here.approve()
            expect(turn("other/c", 7), "sent")
            says(turn("own/slow", 9), "timed out")
            expect(here.unknown_effects(), [True])
            says(turn("own/slow", 9), "EFFECT_UNKNOWN")
            server.close()
            says(turn("own/b", 6), "no answer")
        expect(sent, ["own/b", "own/b", "other/c", "own/slow"])
    print(f"{framework.__name__}: passed")


if __name__ == "__main__":
    for each in [openai_agents, langgraph]:
        check(Path(sys.argv[1]).resolve(), each)
