"""What confining adds to a command that may write, beside the sandboxes of Claude Code and Codex."""

import json
import subprocess
import time
from functools import partial

from tests.bench.client import Client, commands, world
from tests.bench.own_tools import MAY_WRITE, fill, per_call
from tests.bench.report import compare, interleaved
from tests.support import tools

# Claude Code keeps the library loaded, so its start is left out. Each line of input times one command.
_SANDBOX_RUNTIME = """
const { SandboxManager } = await import(process.argv[1]), { execSync } = await import("child_process");
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: ["~/.ssh"], allowWrite: ["."], denyWrite: [] },
});
for await (const command of (await import("readline")).createInterface({ input: process.stdin })) {
  const began = performance.now();
  execSync(await SandboxManager.wrapWithSandbox(command));
  SandboxManager.cleanupAfterCommand();
  console.log((performance.now() - began) / 1000);
}
await SandboxManager.reset();
"""


def sandbox_peers():
    (codex,) = tools.npm_package("@openai/codex").parent.glob("codex-*/vendor/*/bin/codex")
    library = tools.npm_package("@anthropic-ai/sandbox-runtime") / "dist" / "index.js"

    def timed(*argv):
        began = time.monotonic()
        subprocess.run(
            [*argv, "bash", "-c", MAY_WRITE], cwd=home.project, env=home.env, check=True, capture_output=True
        )
        return time.monotonic() - began

    def in_runtime():
        print(MAY_WRITE, file=runtime.stdin, flush=True)
        return json.loads(runtime.stdout.readline())

    def in_bridge(client):
        per_call(client, model, session := client.open(), MAY_WRITE, 1)
        return partial(per_call, client, model, session, MAY_WRITE, 5)

    for files in (20, 20_000):
        with world() as (home, model):
            fill(home.project, files)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            script = ["node", "--input-type=module", "-e", _SANDBOX_RUNTIME, library]
            with (
                subprocess.Popen(script, cwd=home.project, env=home.env, **pipes) as runtime,
                Client(commands()["ours"], home, "--start-mode", "auto") as confined,
                Client(commands()["ours"], home, "--bypass", env={"RPI_ACP_NO_SANDBOX": "1"}) as unconfined,
            ):
                times = interleaved(
                    11,
                    confined=in_bridge(confined),
                    unconfined=in_bridge(unconfined),
                    plain=timed,
                    runtime=in_runtime,
                    codex=partial(timed, codex, "sandbox", "--permission-profile", ":workspace", "--"),
                )
        for peer, name in (("runtime", "sandbox-runtime"), ("codex", "codex sandbox")):
            ours = times["confined"] - times["unconfined"]
            compare(f"Confining a writing command, among {files:,} files", ours, name, times[peer] - times["plain"])
