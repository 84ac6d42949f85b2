"""A tiny package in each tool's own kind of index, and a command that installs it with the real tool.

Each function fills the served folder and a project, and gives a command that prints `installed` if all went well.
"""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from tests.support import tools
from tests.support.home import write
from tests.support.internet import DOMAIN

HOST = f"pkgs.{DOMAIN}"
URL = f"https://{HOST}"


def on_path(env):
    """The variables with which a user has all these clients."""
    folders = [
        Path(sys.executable).parent,
        tools.need(tools.UV).parent,
        tools.need(tools.npm_package("pnpm")).parent / ".bin",
    ]
    rustup = os.environ.get("RUSTUP_HOME", f"{Path.home()}/.rustup")
    return {"PATH": os.pathsep.join([*map(str, folders), env["PATH"]]), "RUSTUP_HOME": rustup}


def _zip(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def _tar(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def curl(internet, project):
    write(internet.folder / "word", "installed")
    return f"curl --fail --silent --show-error {URL}/word"


def node_fetch(internet, project):
    write(internet.folder / "word", "installed")
    return f"node -e \"fetch('{URL}/word').then(answer => answer.text()).then(console.log)\""


def git(internet, project, url=URL):
    """It pushes more than git sends in one piece."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", internet.folder / "tiny.git"], check=True)
    write(project / "first" / "word", "installed")
    write(project / "first" / "large", os.urandom(3 << 20))
    commit = "git init -q && git add . && git -c user.name=Test -c user.email=test@example.com commit -qm First"
    remote = f"{url}/tiny.git"
    return f"(cd first && {commit} && git push -q {remote} HEAD:main) && git clone -q {remote} && cat tiny/word"


def publish_wheel(internet, name, files):
    """Its folder's listing is the index."""
    info = f"{name}-1.0.dist-info"
    files = files | {f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n", f"{info}/RECORD": ""}
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    write(internet.folder / "simple" / name / f"{name}-1.0-py3-none-any.whl", _zip(files))


def publish_tarball(internet, name, files):
    manifest = {"name": name, "version": "1.0.0"}
    packed = _tar({"package/package.json": json.dumps(manifest), **files})
    write(internet.folder / "npm" / f"{name}.tgz", packed)
    version = manifest | {"dist": {"tarball": f"{URL}/npm/{name}.tgz", "shasum": hashlib.sha1(packed).hexdigest()}}
    write(
        internet.folder / "npm" / name, {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    )


def _wheel(internet):
    publish_wheel(internet, "tiny", {"tiny.py": "print('installed')"})
    return f"install --quiet --target lib --index-url {URL}/simple tiny && python3 lib/tiny.py"


def pip(internet, project):
    return f"python3 -m pip --disable-pip-version-check {_wheel(internet)}"


def uv(internet, project):
    return f"uv pip {_wheel(internet)}"


def npm(internet, project, program="npm --no-audit --no-update-notifier"):
    publish_tarball(internet, "tiny", {"package/index.js": "console.log('installed')"})
    write(project / "package.json", {"dependencies": {"tiny": "1"}})
    return f"{program} install --registry {URL}/npm/ && node -e \"require('tiny')\""


def pnpm(internet, project):
    return npm(internet, project, "pnpm --config.update-notifier=false")


def cargo(internet, project):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = _tar({"tiny-1.0.0/Cargo.toml": manifest.format("tiny"), "tiny-1.0.0/src/lib.rs": "// installed"})
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    write(internet.folder / "cargo" / "config.json", {"dl": f"{URL}/cargo/{{crate}}.crate"})
    write(internet.folder / "cargo" / "ti" / "ny" / "tiny", entry)
    write(internet.folder / "cargo" / "tiny.crate", crate)
    write(project / ".cargo" / "config.toml", f'[registries.ours]\nindex = "sparse+{URL}/cargo/"\n')
    write(
        project / "Cargo.toml", manifest.format("app") + '[dependencies]\ntiny = { version = "1", registry = "ours" }\n'
    )
    write(project / "src" / "lib.rs", "")
    return "cargo vendor --quiet && cat vendor/tiny/src/lib.rs"


def go(internet, project):
    module = f"{DOMAIN}/tiny"
    versions, source = internet.folder / "go" / module / "@v", {"go.mod": f"module {module}\n"}
    source["tiny.go"] = "// Package tiny is installed.\npackage tiny\n"
    write(versions / "v1.0.0.info", {"Version": "v1.0.0"})
    write(versions / "v1.0.0.mod", source["go.mod"])
    write(versions / "v1.0.0.zip", _zip({f"{module}@v1.0.0/{name}": text for name, text in source.items()}))
    write(project / "go.mod", "module app\n")
    settings = f"export GOPROXY={URL}/go GOSUMDB=off GOTOOLCHAIN=local GOFLAGS=-modcacherw"
    return f"{settings}; go get {module}@v1.0.0 && go list -f '{{{{.Doc}}}}' {module}"


def maven(internet, project):
    """A parent is the one thing that Maven fetches without a plugin."""
    name = "<groupId>test</groupId><artifactId>tiny</artifactId><version>1</version>"
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    write(
        internet.folder / "maven/test/tiny/1/tiny-1.pom", pom.format(f"{name}<properties><a>installed</a></properties>")
    )
    write(project / "pom.xml", pom.format(f"<parent>{name}</parent><artifactId>app</artifactId><name>${{a}}</name>"))
    mirror = f"<mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{URL}/maven</url></mirror>"
    write(project / "settings.xml", f"<settings><mirrors>{mirror}</mirrors></settings>")
    trust = "keytool -importcert -noprompt -file $SSL_CERT_FILE -keystore trusted -storepass unused"
    options = "-Djavax.net.ssl.trustStore=trusted -Djavax.net.ssl.trustStorePassword=unused -Dmaven.repo.local=m2"
    return f"{trust} && MAVEN_OPTS='{options}' mvn --batch-mode --settings settings.xml validate"


CLIENTS = {each.__name__: each for each in (curl, git, pip, uv, npm, pnpm, cargo, go, node_fetch, maven)}
