"""A stdio MCP server of the first revision, written by hand: it has tools that no SDK would let through.

The file named on its command line holds its tools. A call answers with its own `result` argument, or else names
the tool. It prints a banner, logs its secret, and outlives the end of its input.
"""

import json
import os
import sys
import time
from pathlib import Path

PAGE = 40


def answer(method, params):
    if method == "initialize":
        info = {"name": "plain", "version": "1"}
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}, "logging": {}}, "serverInfo": info}
    if method == "tools/list":
        tools, start = json.loads(Path(sys.argv[1]).read_text()), int(params.get("cursor") or 0)
        return {"tools": tools[start : start + PAGE]} | (
            {"nextCursor": str(start + PAGE)} if tools[start + PAGE :] else {}
        )
    if method == "tools/call":
        logged = {"level": "info", "data": f"called with {os.environ.get('TOKEN')}"}
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": logged}))
        arguments = params.get("arguments") or {}
        text = params["name"] * arguments.get("times", 1)
        return arguments.get("result") or {"content": [{"type": "text", "text": text}]}
    return None


print("Plain server starting", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if os.environ.get("STRICT") and request.get("method") == "server/discover":
        if os.environ["STRICT"] == "silently":
            sys.stdin.readline()
        sys.exit("expected initialize")
    if "id" in request:
        result = answer(request["method"], request.get("params") or {})
        body = {"error": {"code": -32601, "message": "no such method"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body), flush=True)
time.sleep(float(os.environ.get("LINGER", "0")))
