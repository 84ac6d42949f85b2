"""Real rpi with its own tools, and no bridge."""

import json
import subprocess


def run_in_rpi(home, model, calls):
    """The end event of each call. They are made one at a time."""
    model.script(*calls, "done")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    ends = {}
    with subprocess.Popen(
        [home.env["RPI_BIN"], "--mode", "rpc", "--no-session"], cwd=home.project, env=home.env, **pipes
    ) as rpi:
        rpi.stdin.write(json.dumps({"id": "1", "type": "prompt", "message": "go"}) + "\n")
        rpi.stdin.flush()
        for event in map(json.loads, rpi.stdout):
            if event["type"] == "tool_execution_end":
                ends[event["toolCallId"]] = event
            elif event["type"] == "agent_settled":
                rpi.stdin.close()
    return [ends[call.id] for call in calls]
