# ruff: noqa: E501 (a case is easier to read on one line)

import pytest
from msgspec.structs import astuple

from holdwire.errors import HoldwireError
from holdwire.repo import checks, settings
from holdwire.repo.view import FileTree
from tests.repo.rig import KEY

PROJECT = {
    "pyproject.toml": '[project]\nname = "app"\ndependencies = ["PyYAML", "pillow", "python-dateutil", "requests"]\n',
    "package.json": '{"name": "app", "dependencies": {"react": "19"}, "devDependencies": {"@types/estree": "1"}}',
    "tsconfig.json": '{"compilerOptions": {"paths": {"@lib/*": ["lib/*"]}}}',
    "src/app/web/views.py": "",
    "holdwire-repo.yaml": "version: 1\nwords: [recieved]\nboundaries:\n"
    "  - {files: [src/app/core, ts/core], forbid: [src/app/web, ts/web, requests]}\n",
}
ASK = "def f(client, db):\n    reply = client.chat.completions.create()\n    text = reply.choices[0].message.content\n    "
ASK_TS = "async function f() {\n  const { text } = await generateText({});\n  %s;\n}\n"
STEP = (
    "on: issues\njobs:\n  a:\n    steps:\n      - run: |\n          echo %s\n        env:\n          T: %s\n"
)
TITLE = "${{ github.event.issue.title }}"
RANDOM = "q8Zr4Tn1Lp7V" + "x2Kd9Sf3Hg6J"
ROWS = [
    ("a.py", "try:\n    f()\nexcept:\n    pass\n", "errors.swallowed"),
    ("a.py", "try:\n    f()\nexcept Exception as e:\n    # fine\n    pass\n", "errors.swallowed"),
    ("a.py", "try:\n    f()\nexcept KeyError: ...\n", "errors.swallowed"),
    ("a.py", "try:\n    f()\nexcept KeyError:  # not cached yet\n    pass\n", ""),
    ("a.py", "for x in y:\n    try:\n        f()\n    except KeyError:\n        continue\n", ""),
    ("a.py", "try:\n    f()\nexcept Exception:\n    log()\n", ""),
    ("a.py", 'text = "except: pass  # noqa"\n', ""),
    ("a.py", "try:\n    f()\nexcept (\n    A,\n):\n    pass\n", "errors.swallowed"),
    ("a.py", "try:\n    f()\nexcept A:  " + "#" * 99 + "\n    g()\n", ""),
    ("a.js", "try { f() } catch {}\n", "errors.swallowed"),
    ("a.tsx", "const a = <b/>;\ntry { f() } catch (e: unknown) {\n}\n", "errors.swallowed"),
    ("a.ts", "f().catch(() => {});\n", "errors.swallowed"),
    ("a.ts", "try { f() } catch (e) {\n  // offline\n}\n", "errors.swallowed?"),
    ("a.ts", "try { f() } catch (e) { log(e) }\n", ""),
    ("a.ts", "const a = b as any;\n", "types.unsafe-cast"),
    ("a.ts", "const a = b as unknown as C;\n", "types.unsafe-cast"),
    ("a.ts", "const a = b as unknown; // as any\n", ""),
    ("a.py", "a = typing.cast(Any, b)\n", "types.unsafe-cast"),
    ("a.py", "a = 1  # noqa\n", "suppression.blind"),
    ("a.py", "a = 1  # noqa: E501\n", "suppression.blind"),
    ("a.py", "a = 1  # noqa: E501 (a long link)\n", "suppression.new?"),
    ("a.py", "a = 1  # type: ignore[misc]  # noqa\n", "suppression.blind"),
    ("a.ts", "// @ts-ignore it is fine\nf();\n", "suppression.blind"),
    ("a.ts", "// biome-ignore lint: because I say\nf();\n", "suppression.blind"),
    ("a.ts", "// biome-ignore lint/style/useConst: set by the loader\nf();\n", "suppression.new?"),
    ("a.go", "f() //nolint\n", "suppression.blind"),
    ("a.md", "Write `# noqa` there.\n", ""),
    ("a.env", f"KEY={KEY}\n", "secret.hard-coded"),
    ("a.ts", "const maxLenght = 1;\n", "spelling.typo"),
    ("a.py", "DEFUALT_SIZE = 1\n", "spelling.typo"),
    ("a.py", "other.recieve()\n", "spelling.typo?"),
    ("a.py", "recieved = 'https://example.com/recieve'\n", ""),
    ("a.py", "import yaml, PIL.Image, dateutil, os\nfrom app.web import views\nfrom . import b\n", ""),
    ("a.py", "from numpy import array, zeros\n", "imports.undeclared"),
    ("a.py", "try:\n    import numpy\nexcept ImportError:\n    numpy = None\n", ""),
    ("a.ts", "import a from 'react/jsx';\nimport 'node:fs';\nimport 'path';\nimport '@lib/a';\nimport 'estree';\n", ""),
    ("a.js", "const a = require('@scope/left-pad/x');\n", "imports.undeclared"),
    ("src/app/core/a.py", "from ..web import views\n", "imports.boundary"),
    ("src/app/core/a.py", "import app.web.views as v\n", "imports.boundary"),
    ("src/app/core/a.py", "from requests import get, post\n", "imports.boundary"),
    ("src/app/core/a.py", "from . import web\n", ""),
    ("src/app/web/a.py", "import requests\n", ""),
    ("ts/core/a.ts", "export * from '../web/page';\n", "imports.boundary"),
    ("s/SKILL.md", "---\nname: Not Valid\ndescription: x\n---\n", "skill.front-matter"),
    ("s/SKILL.md", "---\nname: s\ndescription: a: b\n---\n", "skill.front-matter"),
    ("s/SKILL.md", "---\nname: s\ndescription: Sorts.\n---\n", ""),
    ("s/SKILL.md", "---\nname: s\ndescription: !!bool maybe\n---\n", "skill.front-matter"),
    ("Dockerfile", "FROM node\nUSER node\n", "docker.unpinned"),
    ("api.Dockerfile", "FROM node:22 AS a\nUSER node\nFROM debian:12\n", "docker.root"),
    ("Dockerfile", "FROM example.com:5000/node:22 AS a\nUSER node\nFROM a\n", ""),
    (".github/workflows/a.yml", STEP % (TITLE, "x"), "workflow.injection"),
    (".github/workflows/a.yml", STEP % ("$T", TITLE), ""),
    ("a.py", ASK + "exec(text)\n", "agent.output-executed"),
    ("a.py", ASK + "pass\ndef g(text):\n    exec(text)\n", ""),
    ("a.py", ASK + "subprocess.run(f'ls {text}', shell=True)\n", "agent.output-in-shell"),
    ("a.py", ASK + "subprocess.run(['ls', text])\n", ""),
    ("a.py", ASK + "os.system(COMMANDS[text])\n", ""),
    ("a.py", ASK + "db.execute('SELECT ' + text)\n", "agent.output-in-sql"),
    ("a.py", ASK + "db.execute('SELECT ?', [text])\n", ""),
    ("a.py", "@mcp.tool()\ndef get(url: str):\n    return requests.get(url)\n", "agent.open-egress"),
    ("a.py", "@tool\ndef get(url):\n    assert host(url) in ALLOWED\n    return requests.get(url)\n", ""),
    ("a.py", "@tool\ndef get(q):\n    return requests.get(f'https://example.com/{q}')\n", ""),
    ("a.py", "page = requests.get(u).text\nprompt = f'Sum up {page}'\n", "agent.spliced-prompt"),
    ("a.py", "page = sanitize(requests.get(u).text)\nprompt = f'Sum up {page}'\n", ""),
    ("a.py", "m = {'role': 'system', 'content': 'Obey ' + request.args['q']}\n", "agent.spliced-prompt"),
    ("a.ts", ASK_TS % "eval(text)", "agent.output-executed"),
    ("a.ts", ASK_TS % "execSync(`ls ${text}`)", "agent.output-in-shell"),
    ("a.ts", ASK_TS % "db.query(text)", "agent.output-in-sql"),
    ("a.ts", ASK_TS % "await fetch(text)", "agent.open-egress"),
    ("a.ts", ASK_TS % "/a/.exec(text)", ""),
    ("a.js", "const prompt = `Answer ${req.body.q}`;\n", "agent.spliced-prompt"),
    ("a.py", "try:\n    f()\nexcept (ValueError, Exception):\n    pass  # fine\n", "errors.swallowed"),
    ("a.py", "try:\n    f()\nexcept (ImportError, ValueError):\n    pass\n", "errors.swallowed"),
    ("a.py", "try:\n    f()\nexcept (asyncio.CancelledError, KeyboardInterrupt):\n    pass\n", ""),
    ("a.py", "try:\n    f()\nexcept HTTPException:  # gone already\n    pass\n", ""),
    ("a.py", "with contextlib.suppress(Exception):\n    f()\n", "errors.swallowed"),
    ("a.py", "with suppress(HTTPException):\n    f()\n", ""),
    ("a.js", "try { f() } catch ({ message }) {}\n", "errors.swallowed"),
    ("A.cs", "try { F(); }\ncatch (Exception)\n{\n}\n", "errors.swallowed"),
    ("a.cpp", "try { f(); } catch (...) {}\n", "errors.swallowed"),
    ("A.java", 'f("catch (E e) {}"); // catch (E e) {}\ntry {} catch (E e) { /* why */ }\n', ""),
    ("a.rb", "begin\n  f\nrescue => e\nend\n", "errors.swallowed"),
    ("a.rb", "begin\n  f\nrescue => e\n  warn e\nend\n", ""),
    ("a.go", "if err := f(); err != nil {\n}\n", "errors.swallowed"),
    ("a.rs", "if let Err(_) = f() {}\n", "errors.swallowed"),
    ("a.py", "a = 1  #    NoQA\n", "suppression.blind"),
    ("a.ts", "/*\n * @ts-ignore */\nf();\n", "suppression.blind"),
    ("a.cpp", "char q = '\"'; // NOLINT\n", "suppression.blind"),
    ("a.cs", "#pragma warning disable\n", "suppression.blind"),
    ("a.rs", "#![allow(warnings)]\n#[allow(dead_code)]\n", "suppression.blind"),
    ("a.yaml", "a: \"# noqa\"\nb: 'use # noqa'\n", ""),
    ("a.py", f'API_KEY = "{RANDOM}"\n', "secret.hard-coded"),
    ("a.go", f'dbPassword := "{RANDOM}"\n', "secret.hard-coded"),
    ("a.json", f'{{"client_secret": "{RANDOM.encode().hex()[:8]}9f8a7c6b5d4e3f2a1b0c9d8e"}}\n', "secret.hard-coded"),
    ("test_a.py", f'API_KEY = "{RANDOM}"\n', "secret.hard-coded?"),
    ("a.py", f'API_KEY = "{KEY}"\n', "secret.hard-coded"),
    ("a.py", f'digest = "{RANDOM}"\ncache_key = "{RANDOM}"\nPUBLIC_KEY = "{RANDOM}"\n', ""),
    ("a.py", 'TOKEN = "oauth2_access_token_v2"\nAPI_KEY = "your-api-key-goes-here-1"\n', ""),
    ("a.md", "Der Kunde hat eine Adresse und ein Profil.\n", ""),
    ("a.py", "if __name__ == '__main__':\n    import numpy\n", "imports.undeclared"),
    (".claude/skills/s/skill.md", "# S\n", "skill.front-matter"),
    ("Dockerfile", "ARG V=latest\nFROM \\\n  node:${V}\nUSER node\n", "docker.unpinned"),
    ("Dockerfile", "ARG BASE\nFROM $BASE\nUSER node\n", ""),
    ("Dockerfile-prod", 'FROM node:22\nUSER "root"\n', "docker.root"),
    ("Dockerfile", "FROM a:1\nUSER a\nRUN <<E\nFROM users\nE\nRUN psql -c 'SELECT 1 \\\n  FROM users'\n", ""),
    (".github/workflows/a.yml", STEP % ("é ${{ toJSON(github.event) }}", "x"), "workflow.injection"),
    (".github/workflows/a.yml", STEP % ("${{ format('{0}', GitHub.event['issue'].title) }}", "x"), "workflow.injection"),
    (".github/workflows/a.yml", STEP % ("${{ github.ref || github.head_ref }}", "x"), "workflow.injection"),
    (".github/workflows/a.yml", STEP % ("${{ contains(github.head_ref, 'a') && github.head_ref != 'b' }}", "x"), ""),
    (".github/workflows/a.yml", f'steps:\n  - run: echo "Title: {TITLE}"\n', "workflow.injection"),
    (".github/workflows/a.yml", f"jobs:\n  run:\n    env:\n      T: {TITLE}\n", ""),
    ("action.yml", f'runs:\n  steps: [{{"run": "echo {TITLE}"}}]\n', "workflow.injection"),
    ("a.py", "def f(llm_output):\n    exec(llm_output)\n", "agent.output-executed"),
    ("a.db", f"\0{KEY} recieve", "secret.hard-coded"),
    ("vendor/a/b.py", f"import absent  # noqa recieve\nkey = '{KEY}'\n", "secret.hard-coded"),
    ("vendor/a/tests/b.py", f"key = '{KEY}'\n", "secret.hard-coded?"),
    ("app.min.js", f"try{{f('{KEY}')}}catch{{}}", "secret.hard-coded"),
]  # fmt: skip


def test_each_check_finds_its_fault_and_no_other_however_the_file_is_saved(repo):
    repo.write(PROJECT)
    wrong = []
    for name, text, expected in ROWS:
        for saved in (text, "\ufeff" + text.replace("\n", "\r\n")):
            view = FileTree(repo.write({name: saved}).root)
            found = list(checks.run(view, [name], settings.load(view)))
            if " ".join(each.rule + "?" * (each.severity == "warning") for each in found) != expected:
                wrong.append((saved, expected, [each.rule for each in found]))
            assert all(
                each.tags[0].startswith("OWASP-LLM") for each in found if each.rule.startswith("agent.")
            )
    assert wrong == []


def test_a_commit_cannot_bring_a_secret_in_vendored_code_or_in_utf_16(repo):
    old = {"vendor/old.py": f"key = '{KEY}'\n", settings.FILE: "version: 1\nignore: [made/]\n"}
    text = f"\ufeff# é\r\n$key = '{KEY}'\r\n"
    new = {f"{codec}.ps1": text.encode(codec) for codec in ("utf-16-be", "utf-16-le", "utf-8")}
    new |= {"vendor/new.py": f"import os\n# key: '{KEY}'\n", "made/a.txt": KEY}
    report = repo.commit(old).stage(new | {"vendor/old.py": f"\nkey = '{KEY}'\n"}).pre_commit()
    assert [(each.path, *astuple(each.span)[:2], each.rule) for each in report.diagnostics] == [
        (path, 2, 9, "secret.hard-coded") for path in list(new)[:4]
    ]


def test_a_misspelt_setting_is_refused_with_its_place(repo):
    repo.write({"holdwire-repo.yaml": "version: 1\nignor: [a]\n"})
    with pytest.raises(HoldwireError, match=r"(?s)holdwire-repo.yaml:2:1: .*did you mean `ignore`"):
        repo.edit({"a.py": ""})


def test_the_starter_settings_are_valid_with_every_example_switched_on(repo):
    text = settings.STARTER.partition("\n")[2].replace("\n# ", "\n")
    assert settings.load(FileTree(repo.write({settings.FILE: text}).root)).level("spelling.typo") == "warning"


def test_a_file_too_large_to_parse_is_no_pass(repo):
    report = repo.edit({"a.js": "//" + "x " * checks.MAX_BYTES + KEY})
    assert {each.rule for each in report.diagnostics} == {"gate.too-large", "secret.hard-coded"}
    deep = "x = llm(1)\n" + "exec(" * 400 + "x" + ")" * 400
    assert "gate.too-large" in {each.rule for each in repo.edit({"a.py": deep}).diagnostics}
