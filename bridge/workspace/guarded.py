"""Names that need care wherever they lie in a workspace. The policy and the sandbox both go by this module."""

import os
import re

# Files and folders from which another program runs things without being told to.
_GUARDED = frozenset(
    (
        # Version control, and the programs that install its hooks.
        ".git .gitconfig .gitmodules .githooks .git-hooks .husky .huskyrc .huskyrc.js .huskyrc.json .lefthook "
        ".pre-commit-config.yaml .pre-commit-config.yml prek.toml .overcommit.yml .simple-git-hooks.json .hg .jj .sl "
        # Editors.
        ".zed .vscode .idea .run .fleet .vs .helix .theia .devcontainer .devcontainer.json .nvim.lua .nvimrc .exrc "
        ".vimrc .lvimrc .gvimrc .vim .lazy.lua .neoconf.json .dir-locals.el .dir-locals-2.el .emacs .emacs.d "
        # Agents.
        ".rpi .pi .mcp.json .claude .claude.json .codex .cursor .gemini .qwen .windsurf .continue .roo .kilocode "
        ".kiro .amazonq .junie .goose .opencode opencode.json opencode.jsonc .crush.json crush.json .aider.conf.yml "
        # Shells, and what they load on entering a folder.
        ".envrc .direnv .autoenv .autoenv.zsh .mise .rtx.toml .profile .bashrc .bash_profile .bash_login .bash_logout "
        ".bash_aliases .zshrc .zshenv .zprofile .zlogin .zlogout .kshrc .cshrc .tcshrc .xprofile .xinitrc .tmux.conf "
        ".ssh .ripgreprc .gdbinit .lldbinit "
        # Settings that name a program for every use of a package manager, even one that only asks for its version.
        ".cargo .yarnrc .yarnrc.yml .pnpmfile.cjs"
    ).split()
)
_GUARDED_FORMS = re.compile(
    r".*\.(?:code-workspace|sublime-project)|\.envrc\.(?:local|private)|\.?lefthook(?:-local)?\.(?:ya?ml|toml|jsonc?)"
    r"|\.?mise(?:\.[\w-]+){0,2}\.toml",
    re.DOTALL,
)

# These take effect as soon as they appear at a workspace's top, so an empty folder holds their place while a job runs.
PLACEHOLDERS = (".rpi", ".zed", ".vscode")

_SECRETS = frozenset(
    ".env .dev.vars .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials .vault-token .vault_pass "
    ".s3cfg .boto .dockercfg .secrets "
    "kubeconfig .envrc .envrc.local .envrc.private .flaskenv auth.json auth.toml token.json tokens.json .authinfo "
    ".terraformrc terraform.rc credentials.tfrc.json .sentryclirc .pg_service.conf .mylogin.cnf .rclone.conf "
    "rclone.conf .databrickscfg kaggle.json local.settings.json key.properties keystore.properties wp-config.php "
    "application_default_credentials.json accesstokens.json".split()
)
_SECRET_ENDINGS = tuple(
    ".env .key .p8 .p12 .pfx .ppk .jks .keystore .kdbx .keytab .ovpn .tfstate .tfstate.backup .tfvars .tfvars.json "
    ".kubeconfig .secret .token".split()
)
_SECRET_FORMS = re.compile(
    r"\.env[._-].*|id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][^.]*)?(?:\.(?:bak|old))?|ssh_host_\w+_key"
    r"|(?:client_secret|service[_-]?account|.*firebase-adminsdk).*\.json|\.\w+[_-]history|\.token"
    # Settings that say what they hold, such as `db-secret.yaml`. Source files and pages of that name are no secrets.
    r"|(?:[^.]*[._-])?(?:secrets?|credentials?|creds|passwords?|api[_-]?keys?)(?:\.[\w-]+)?"
    r"\.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt|csv)",
    re.DOTALL,
)
_SECRET_FOLDERS = frozenset(".ssh .gnupg .aws .azure .kube .secrets .password-store".split())
_EXAMPLES = frozenset("example examples sample template tmpl dist defaults schema".split())
_PUBLIC_PEM = re.compile(r"cert|chain|pub|bundle|roots|crl|dhparam|^ca\.")
# HFS+ leaves these characters out when it compares names.
_IGNORED = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])


def _plain(name: str) -> str:
    """macOS and Windows ignore case, and Windows also a trailing dot or space and a stream's name."""
    if not name.isascii():
        name = name.translate(_IGNORED)
    return name.casefold().partition(":")[0].rstrip(". ")


def is_guarded(name: str) -> bool:
    """Whether changing the file or folder of this name, or anything in it, could make another program run code."""
    name = _plain(name)
    return name in _GUARDED or bool(_GUARDED_FORMS.fullmatch(name))


def is_secret(name: str) -> bool:
    """Whether a file of this name holds secrets by convention."""
    name = _plain(name).removesuffix("~")
    if name.endswith(".pem"):  # The same ending serves keys and certificates, and programs need the certificates.
        return "priv" in name or not _PUBLIC_PEM.search(name) or ("key" in name and "pub" not in name)
    if name in _SECRETS or name.endswith(_SECRET_ENDINGS) or _SECRET_FORMS.fullmatch(name):
        return _EXAMPLES.isdisjoint(re.split(r"[._-]", name))
    return False


def is_secret_folder(name: str) -> bool:
    """Whether every file in a folder of this name counts as a secret."""
    return _plain(name) in _SECRET_FOLDERS


def is_secret_path(path: str) -> bool:
    """Whether the file is a secret by its own name, or by that of a folder above it."""
    return is_secret(os.path.basename(path)) or any(map(is_secret_folder, path.split(os.sep)))


def is_users_setting(name: str) -> bool:
    """For a name directly in the home folder. Programs keep their settings, logins and histories under these."""
    return name.startswith(".") or name.casefold() in ("library", "appdata", "snap")
