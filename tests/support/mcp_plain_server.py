"""An MCP server of an early revision, written by hand: it sends what no SDK would let through.

A call answers with its `raw` argument (a whole message in Latin-1, with ID for the id), or with its `result` argument,
or else names the tool. Run as a program, it speaks stdio and takes its tools from the file named on its command line.
It then prints a banner, logs its secret, and outlives the end of its input.
"""

import json
import os
import sys
import time
from pathlib import Path

PAGE = 40


def listing(tools, cursor):
    """`tools` is a list, or the pages themselves by their cursor, with `first` for none."""
    if isinstance(tools, dict):
        return tools.get("first" if cursor is None else cursor)
    start = int(cursor or 0)
    return {"tools": tools[start : start + PAGE]} | ({"nextCursor": str(start + PAGE)} if tools[start + PAGE :] else {})


def reply(request, tools):
    method, params = request["method"], request.get("params") or {}
    arguments, result, code = params.get("arguments") or {}, None, -32601
    if "raw" in arguments:
        return arguments["raw"].replace("ID", json.dumps(request["id"])).encode("latin-1")
    if method == "server/discover" and os.environ.get("MODERN"):
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    elif method == "initialize" and not os.environ.get("MODERN"):
        info = {"name": "plain"}
        result = {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}, "logging": {}}, "serverInfo": info}
    elif method == "tools/list":
        result, code = listing(tools, params.get("cursor")), -32602
    elif method == "tools/call":
        text = params["name"] * arguments.get("times", 1)
        result = arguments.get("result") or {"content": [{"type": "text", "text": text}]}
    body = {"error": {"code": code, "message": "not known here"}} if result is None else {"result": result}
    return json.dumps({"jsonrpc": "2.0", "id": request.get("id")} | body).encode()


def send(line):
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def main():
    send(b"Plain server starting")
    notifications = []
    for line in sys.stdin.buffer:
        request = json.loads(line)
        method = request.get("method")
        if os.environ.get("HEARD"):
            with open(os.environ["HEARD"], "ab") as heard:
                heard.write(line)
        if os.environ.get("STRICT") and method == "server/discover":
            if os.environ["STRICT"] == "silently":
                sys.stdin.buffer.readline()
            sys.exit("expected initialize")
        if method == "tools/call":
            logged = {"level": "info", "data": f"called with {os.environ.get('TOKEN')}"}
            send(json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": logged}).encode())
        if method and "id" in request:
            tools = json.loads(Path(sys.argv[1]).read_text())
            for each in (*notifications, request):
                send(reply(each, tools))
            notifications.clear()
        elif method and os.environ.get("ANSWERS_NOTIFICATIONS"):
            notifications.append(request)  # It is answered at the worst moment, while a request waits.
    time.sleep(float(os.environ.get("LINGER", "0")))


if __name__ == "__main__":
    main()
