"""Tokens and passwords in variables and in settings, which are known by their names and shapes. Pure."""

import re

_NAME = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|WEBHOOK|BEARER|MNEMONIC|CONNECTION_?STRING|AUTH(?!OR(?!IZ))"
    r"|(?:KEYS?|(?<!^)(?<!^OLD)PWD|(?<!BY)(?<!COM)PASS(?:CODE)?|(?:DB|SQL|USER|ADMIN|ROOT)PW)(?![A-Z])"
    r"|(?<![A-Z])(?:PW|PAT|PIN|OTP|DSN|JWT|CREDS?|SESSION|PRIVATE|SALT|PEPPER|HEADERS)(?![A-Z])",
    re.IGNORECASE,
)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s:@]*:[^/\s@]+@|(?:(?<=http://)|(?<=https://))[^/\s@]+@")
_VALUE = re.compile(
    r"PRIVATE KEY-----|(?i:password|token|secret|api_?key)=\S"
    r"|(?<![\w/.-])(?:sk-|[sr]k_live_|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|AKIA|AIza|eyJ)[\w-]{16}"
)
_SETTING = re.compile(r"""^([ \t\ufeff#;]*+)([^\s=]*+)[ \t]*+=.*""", re.MULTILINE)
_SECRET_SETTING = re.compile(r"""(?:token|password|secret|extraheader|_auth)["']?[ \t]*=""", re.IGNORECASE)
_HARMLESS_SETTINGS = ("signingkey", "goprivate", "credential-provider", "global-credential-providers")


def looks_secret(name: str, value: str) -> bool:
    return bool(_NAME.search(name) or _LOGIN_IN_URL.search(value) or _VALUE.search(value))


def without_tokens(settings: str) -> str:
    """For `name = value` lines, such as git's or Cargo's. Logins leave their URLs, and other secrets their lines."""

    def cleaned(line: re.Match[str]) -> str:
        name = "" if line[2].lower() in _HARMLESS_SETTINGS else line[2]
        return "" if _SECRET_SETTING.search(line[0]) or looks_secret(name, line[0]) else line[0]

    return _SETTING.sub(cleaned, _LOGIN_IN_URL.sub("", settings))
