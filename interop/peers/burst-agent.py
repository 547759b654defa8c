#!/usr/bin/env python3
"""An ACP v1 agent with no model, for timing relays. The prompt `N BYTES` gets N chunks of BYTES bytes.

The prompt `ask` asks for a permission, and `wait` goes on until it is cancelled.
"""

import json
import sys
import uuid

PAUSES = {"ask": "end_turn", "wait": "cancelled"}
out = sys.stdout.buffer


def line(**message: object) -> bytes:
    return (
        json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()
        + b"\n"
    )


def pause(session: str, prompt: str) -> str:
    """Sends a request or a thought, and gives the stop reason once the client has sent anything."""
    if prompt == "ask":
        options = [{"optionId": "yes", "name": "Allow", "kind": "allow_once"}]
        asked = {
            "sessionId": session,
            "toolCall": {"toolCallId": "t"},
            "options": options,
        }
        out.write(line(id="ask", method="session/request_permission", params=asked))
    else:
        content = {"type": "text", "text": "waiting"}
        update = {"sessionUpdate": "agent_thought_chunk", "content": content}
        out.write(
            line(
                method="session/update", params={"sessionId": session, "update": update}
            )
        )
    out.flush()
    sys.stdin.buffer.readline()
    return PAUSES[prompt]


for raw in sys.stdin.buffer:
    request = json.loads(raw)
    if "id" not in request or "method" not in request:
        continue
    method, params = request["method"], request.get("params") or {}
    result: dict[str, object] = {}
    if method == "initialize":
        result = {
            "protocolVersion": 1,
            "agentCapabilities": {"loadSession": True},
            "authMethods": [],
        }
    elif method == "session/new":
        result = {"sessionId": str(uuid.uuid4())}
    elif method == "session/prompt" and params["prompt"][-1].get("text") in PAUSES:
        result = {
            "stopReason": pause(params["sessionId"], params["prompt"][-1]["text"])
        }
    elif method == "session/prompt":
        words = params["prompt"][-1].get("text", "").split()[-2:]
        count, size = (
            map(int, words)
            if len(words) == 2 and all(map(str.isdigit, words))
            else (1, 10)
        )
        update = {
            "sessionUpdate": "agent_message_chunk",
            "content": {"type": "text", "text": ("lorem " * size)[:size]},
        }
        chunk = line(
            method="session/update",
            params={"sessionId": params["sessionId"], "update": update},
        )
        for sent in range(0, count, 256):
            out.write(chunk * min(256, count - sent))
        result = {"stopReason": "end_turn"}
    elif method != "session/load":
        out.write(
            line(
                id=request["id"], error={"code": -32601, "message": "Method not found"}
            )
        )
        out.flush()
        continue
    out.write(line(id=request["id"], result=result))
    out.flush()
