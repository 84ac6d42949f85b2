"""Tokens and passwords in variables and in settings, which are known by their names and shapes. Pure."""

import re

_NAME = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|WEBHOOK|BEARER|MNEMONIC|CONNECTION_?STRING|AUTH(?!OR(?!IZ))"
    r"|(?:KEYS?|(?<!^)(?<!^OLD)PWD|(?<!BY)(?<!COM)PASS(?:CODE)?|(?:DB|SQL|USER|ADMIN|ROOT)PW)(?![A-Z])"
    r"|(?<![A-Z])(?:PW|PAT|PIN|OTP|DSN|JWT|CREDS?|SESSION|PRIVATE|SALT|PEPPER|HEADERS)(?![A-Z])",
    re.IGNORECASE,
)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s:@]*:[^/\s@]+@|(?:(?<=http://)|(?<=https://))[^/\s@]+@")
_PASSWORD_IN_URL = r"://[^/\s:@]*+:([^/\s]+)@"
_TOKEN = re.compile(
    r"(?<![\w/.-])(?:sk-|[sr]k_live_|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|AKIA|AIza|eyJ)[\w-]{16}[\w.-]*"
)
_VALUE = re.compile(rf"PRIVATE KEY-----|(?i:password|token|secret|api_?key)=\S|{_TOKEN.pattern}")
_ASSIGNMENT = re.compile(
    r"""(?<![\w$-])(\w++)=((?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\$?\([^()]*+\)|`[^`]*+`|\\.|[^\s;&|()"'`])*+)""", re.DOTALL
)
_MAVEN_LOGINS = re.compile(r"<!--.*?(?:-->|\Z)|<(servers|proxies)\s*>.*?(?:</\1\s*>|\Z)", re.DOTALL)
_ELEMENT = re.compile(r"<([\w.-]++)>((?:[^<]|<!\[CDATA\[.*?\]\]>)*+)</\1>", re.DOTALL)
_SETTING = re.compile(r"""^([ \t\ufeff#;]*+)([^\s=]*+)[ \t]*+=.*""", re.MULTILINE)
_SECRET_SETTING = re.compile(r"""(?:token|password|secret|extraheader|_auth)["']?[ \t]*=""", re.IGNORECASE)
_LOGIN = re.compile(r"^BUNDLE_(?!MIRROR)\w*__\w*:|:_(?:password|auth)")  # Bundler keeps one under its host's name.
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*+(?:-(?!----END)[^-]*+)*+(?:-----END [A-Z ]*-----)?")
_HARMLESS_SETTINGS = ("signingkey", "goprivate", "credential-provider", "global-credential-providers")


def looks_secret(name: str, value: str) -> bool:
    return bool(_NAME.search(name) or _LOGIN_IN_URL.search(value) or _VALUE.search(value))


def without_tokens(settings: str) -> str:
    """For `name = value` lines, such as git's or Cargo's. Logins leave their URLs, and other secrets their lines."""

    def cleaned(line: re.Match[str]) -> str:
        name = "" if line[2].lower() in _HARMLESS_SETTINGS else line[2]
        return "" if _SECRET_SETTING.search(line[0]) or looks_secret(name, line[0]) else line[0]

    return _SETTING.sub(cleaned, _LOGIN_IN_URL.sub("", settings))


def spaced_without_tokens(settings: str) -> str:
    """For `name: value` and `name value` lines, such as Yarn's or Bundler's."""
    lines = without_logins(settings).splitlines(keepends=True)
    return "".join(line for line in lines if not looks_secret(line, line) and not _LOGIN.search(line))


def without_logins(text: str) -> str:
    return _LOGIN_IN_URL.sub("", text)


def passwords_in_urls(text: str) -> list[str]:
    return re.findall(_PASSWORD_IN_URL, text)


def only_certificates(bundle: str) -> str:
    """A file of them may hold a private key too."""
    return _PRIVATE_KEY.sub("", bundle)


def gradle_without_tokens(properties: str) -> str:
    """Logins are kept there under any name, so only Gradle's own settings stay."""
    own = (line for line in properties.splitlines(keepends=True) if line.startswith("org.gradle."))
    return without_tokens("".join(own))


def maven_without_tokens(xml: str) -> str:
    def cleaned(element: re.Match[str]) -> str:
        return "" if looks_secret(element[1], element[2]) else element[0]

    return _ELEMENT.sub(cleaned, _LOGIN_IN_URL.sub("", _MAVEN_LOGINS.sub("", xml)))


def assignments(script: str) -> list[tuple[str, str]]:
    """The names and values that a shell script seems to set."""
    return _ASSIGNMENT.findall(script)


def script_without_tokens(script: str) -> str:
    """Only values go, since a shell script would break if it lost a line."""

    def cleaned(assignment: re.Match[str]) -> str:
        return f"{assignment[1]}=" if looks_secret(assignment[1], assignment[2]) else assignment[0]

    return _TOKEN.sub("", _LOGIN_IN_URL.sub("", _ASSIGNMENT.sub(cleaned, script)))
