"""The names that Python and JavaScript give to what they import. Comments and strings give none."""

import re

_PYTHON = re.compile(r"(?:^|[;:] ) ?(?:from ([\w.]+) )?import (?:\(([^()]*)\)|([^;\n]*))", re.M)
_SOURCE = r"""['"`](?:node:)?([\w/.@-]+)['"`]"""
_IMPORT = re.compile(rf"\bimport ([\w$ ,*{{}}\n]{{1,500}}) from {_SOURCE}")
_UNPACKED = re.compile(
    rf"(\{{[\w$ ,:\n]{{1,500}}\}}) = (?:(?:await )?(?:require|import) \( {_SOURCE} \)|(\w+))((?:\.\w+)*)"
)
# What `from … import *` brings, of the calls that are judged and that no built-in name covers.
_STARRED = {
    "os": "remove rename replace symlink link truncate chmod environ execv execvp execl execlp",
    "shutil": "copy copy2 copyfile copytree move",
    "subprocess": "run call check_call check_output Popen getoutput getstatusoutput",
}


def read(tokens: list[str], language: str) -> dict[str, str]:
    """For each name, the dotted name that it stands for."""
    if language == "python" and "import" in tokens:
        return _python(_joined(['""' if token[-1] in "\"'" else token for token in tokens]))
    return _javascript(_joined(tokens)) if language == "js" else {}


def _joined(tokens: list[str]) -> str:
    return " ".join(tokens).replace(" \\ \n ", " ").replace(" . ", ".")


def _python(text: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for module, bracketed, listed in _PYTHON.findall(text):
        for words in filter(None, map(str.split, (bracketed or listed).split(","))):
            if words == ["*"]:
                found |= {name: f"{module}.{name}" for name in _STARRED.get(module, "").split()}
            elif module or "." not in words[-1]:
                found[words[-1]] = f"{module}.{words[0]}".lstrip(".")
    return found


def _javascript(text: str) -> dict[str, str]:
    clauses = _IMPORT.findall(text)
    clauses += [(names, (module or held) + path) for names, module, held, path in _UNPACKED.findall(text)]
    found: dict[str, str] = {}
    for clause, source in clauses:
        module = source.replace("/", ".")
        whole, _, members = clause.partition("{")
        found |= {words[-1]: module for words in map(str.split, whole.split(",")) if words}
        for words in filter(None, map(str.split, members.partition("}")[0].split(","))):
            found[words[-1]] = f"{module}.{words[0]}"
    return found
