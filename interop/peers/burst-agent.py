#!/usr/bin/env python3
"""An ACP v1 agent with no model, for timing relays. The prompt `N BYTES` gets N chunks of BYTES bytes."""

import json
import sys
import uuid

out = sys.stdout.buffer


def line(**message: object) -> bytes:
    return (
        json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()
        + b"\n"
    )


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
