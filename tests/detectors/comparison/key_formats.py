"""Generates each kind of credential that detect-secrets knows, and puts them in surroundings."""

import base64
import json
import random
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

ALPHABETS = {
    "alnum": string.ascii_letters + string.digits,
    "base32": string.ascii_uppercase + "234567",
    "base64": string.ascii_letters + string.digits + "+/",
    "digit": string.digits,
    "hex": string.digits + "abcdef",
    "lower": string.ascii_lowercase,
    "upper": string.ascii_uppercase + string.digits,
    "url": string.ascii_letters + string.digits + "-_",
}


def encode(value: object) -> str:
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def pem(label: str) -> str:
    return f"«-----BEGIN {label}-----\n" + "<base64 64>\n" * 4 + f"<base64 22>==\n-----END {label}-----»"


# Secrets that need no name, by plug-in. `<hex 8>` is eight random characters, `<a|b>` is a choice,
# and `«»` marks the secret where it is not the whole.
FORMATS = {
    "Artifactory": ["AKC<alnum 70>", "AP<2|6|A|B><alnum 24>"],
    "AWS": ["<AKIA|ASIA|ABIA|ACCA|A3TX><base32 16>"],
    "Azure storage": ["AccountName=files;AccountKey=«<base64 86>==»;EndpointSuffix=core.windows.net"],
    "Basic auth": ["<https|postgres|amqp>://ada:«<alnum 14>»@db.example.com/app"],
    "Cloudant": ["https://ada:«<hex 64>»@ada.cloudant.com", "https://ada:«<lower 24>»@ada.cloudant.com"],
    "Discord": ["<M|N|O><alnum 23>.<url 6>.<url 27>", "M<alnum 25>.<url 6>.<url 38>"],
    "GitHub": ["gh<p|o|u|s|r>_<alnum 36>"],
    "GitLab": [
        "<glpat-|gldt-|glft-|glsoat-|glrt-|glcbt-|GR1348941><url 20>",
        "glimt-<alnum 25>",
        "glptt-<hex 40>",
        "glagent-<url 50>",
        "gloas-<hex 64>",
    ],
    "JWT": [f"{encode({'alg': 'HS256'})}.{encode({'sub': 'ada', 'exp': 1})}.<url 43>"],
    "Mailchimp": ["<hex 32>-us<1|7|14|21>"],
    "npm": [
        "//registry.example.com/:_authToken=«npm_<alnum 36>»",
        "//registry.example.com/:_authToken=«<hex 8>-<hex 4>-<hex 4>-<hex 4>-<hex 12>»",
    ],
    "OpenAI": ["sk-<|proj-><alnum 20>T3BlbkFJ<alnum 20>"],
    "Private key": [
        *(pem(f"{kind}PRIVATE KEY") for kind in ["", "RSA ", "DSA ", "EC ", "OPENSSH ", "SSH2 ENCRYPTED "]),
        pem("PGP PRIVATE KEY BLOCK"),
        "PuTTY-User-Key-File-2: ssh-rsa\nPublic-Lines: 1\n<base64 64>\n"
        "Private-Lines: 2\n«<base64 64>\n<base64 64>»",
    ],
    "PyPI": ["pypi-<AgEIcHlwaS5vcmc|AgENdGVzdC5weXBpLm9yZw><url 150>"],
    "SendGrid": ["SG.<url 22>.<url 43>"],
    "Slack": [
        "xox<a|b|p|o|s|r>-<digit 12>-<digit 13>-<alnum 24>",
        "https://hooks.slack.com/services/T<upper 10>/B<upper 10>/«<alnum 24>»",
    ],
    "SoftLayer": ["https://api.softlayer.com/soap/<v3|v3.1>/«<hex 64>»"],
    "Square": ["sq0csp-<url 43>"],
    "Stripe": ["<s|r>k_live_<alnum 24>"],
    "Telegram": ["<1|5|7><digit 9>:AA<url 33>"],
    "Twilio": ["<AC|SK><hex 32>"],
}
# Secrets that only their name gives away.
NAMED_FORMATS = {
    "AWS": [("aws_secret_access_key", "<base64 40>")],
    "Cloudant": [("cloudant_<password|pw>", "<hex 64>"), ("cloudant_<apikey|key>", "<lower 24>")],
    "IBM Cloud IAM": [("<ibm_cloud_iam_key|ibm_api_key|iam_token>", "<url 44>")],
    "IBM COS HMAC": [("cos_<secret_access_key|hmac_secret_key>", "<hex 48>")],
    "Keyword": [
        ("<api|auth|service|account|db|database|priv|private|client><_|>key", "<alnum 24>"),
        ("<password|passwd|pwd|secret|db_pass|database_pass|key_pass|contraseña|contrasena>", "<alnum 12>"),
        ("<admin_password|client_secret|password_secure>", "<lower 7><digit 2><!|#|@>"),
    ],
    "SoftLayer": [("<softlayer_api_key|sl_password>", "<hex 64>")],
}
# What only the two entropy plug-ins look for.
RANDOM_STRINGS = ["<base64 40>", "<hex 40>"]

# A file's extension, and its text. VALUE is the secret as it is, and ESCAPED has `\n` for line breaks.
SURROUNDINGS = [
    ("txt", "VALUE\n"),
    ("txt", "Please try VALUE and tell me how it goes.\n"),
    ("json", '{"id": 7, "note": "ESCAPED"}\n'),
    ("env", "DEBUG=1\nSETTING=ESCAPED\n"),
    ("yaml", 'service:\n  setting: "ESCAPED"\n'),
    ("py", "rows = [(7, 'ESCAPED')]\n"),
    ("csv", "id,note,owner\n7,ESCAPED,ada\n"),
    ("md", "| Id | Note |\n|---|---|\n| 7 | `ESCAPED` |\n"),
    ("diff", '@@ -1 +1 @@\n-connect("")\n+connect("ESCAPED")\n'),
    ("log", "INFO output='first line\\nESCAPED\\nlast line'\n"),
]
NAMED_SURROUNDINGS = [
    ("json", '{"id": 7, "NAME": "VALUE"}\n'),
    ("env", "DEBUG=1\nUPPER=VALUE\n"),
    ("yaml", "service:\n  NAME: VALUE\n"),
    ("ini", "[default]\nNAME = VALUE\n"),
    ("py", "settings = {'NAME': 'VALUE'}\n"),
    ("js", 'const NAME = "VALUE";\n'),
    ("go", 'if NAME == "VALUE" {\n'),
    ("csv", "id,NAME,owner\n7,VALUE,ada\n"),
    ("diff", '@@ -1 +1 @@\n-NAME = ""\n+NAME = "VALUE"\n'),
    ("log", "INFO output='first line\\nNAME=VALUE\\nlast line'\n"),
]


class Sample(NamedTuple):
    kind: str
    extension: str
    text: str
    start: int
    end: int


def generate(template: str, rng: random.Random) -> str:
    def fill(field: re.Match[str]) -> str:
        if "|" in field[1]:
            return rng.choice(field[1].split("|"))
        alphabet, length = field[1].split()
        return "".join(rng.choices(ALPHABETS[alphabet], k=int(length)))

    return re.sub(r"<([^>]*)>", fill, template)


def place(kind: str, surrounding: tuple[str, str], name: str, value: str) -> Sample:
    extension, template = surrounding
    if "«" not in value:
        value = f"«{value}»"
    fields = {"NAME": name, "UPPER": name.upper(), "VALUE": value, "ESCAPED": value.replace("\n", "\\n")}
    text = re.sub("|".join(fields), lambda field: fields[field[0]], template)
    return Sample(kind, extension, re.sub("[«»]", "", text), text.index("«"), text.index("»") - 1)


def unnamed(kind: str, formats: list[str], rounds: int, rng: random.Random) -> Iterator[Sample]:
    for template in formats * rounds:
        for surrounding in SURROUNDINGS:
            yield place(kind, surrounding, "", generate(template, rng))


def samples(rounds: int, rng: random.Random) -> Iterator[Sample]:
    for kind, formats in FORMATS.items():
        yield from unnamed(kind, formats, rounds, rng)
    for kind, named_formats in NAMED_FORMATS.items():
        for name, template in named_formats * rounds:
            for surrounding in NAMED_SURROUNDINGS:
                yield place(kind, surrounding, generate(name, rng), generate(template, rng))
