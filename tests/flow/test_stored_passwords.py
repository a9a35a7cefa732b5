import json

import pytest

from holdwire.analysis.secrets import redact, scrub

CARD = "4539148803436467"
COMMANDS = [
    "echo PW | docker login -u ci --password-stdin registry.example.com",
    'echo -n "PW" | helm registry login registry.example.com --password-stdin',
    "printf '%s\\n' 'PW' | podman login --password-stdin -u ci",
    'X=PW; echo "$X" | docker login --password-stdin',
    "docker login --password-stdin <<< PW",
    "docker login --password-stdin <<'END'\nPW\nEND",
    "echo PW | sudo -S apt-get update",
    "cd /srv\necho 'PW' | sudo -k -S ls",
    "ssh box.example.com \"echo 'PW' | sudo -S ls\"",
    "echo 'deploy:PW' | sudo chpasswd",
    "echo PW | passwd --stdin deploy",
    "echo PW | gh auth login --with-token",
    'gh secret set DEPLOY --body "PW"',
    "gh secret set DEPLOY -bPW --repo acme/app",
    "gh secret set DEPLOY --body=PW",
    "echo PW | gh secret set DEPLOY",
    "vault kv put secret/app user=app db='PW'",
    "vault kv put -mount=secret app \\\n  value=PW",
    "vault login PW",
    "echo PW | sudo -p '' -S ls",
    "cat <<END | docker login --password-stdin\nPW\nEND",
    "echo PW | tr -d '\\n' | docker login --password-stdin",
    """curl -d '{"value":"PW","name":"DB_PASSWORD"}' https://api.example.com""",
    "npm config set //registry.example.com/:_password PW",
    "net user lee PW /add",
    "doppler secrets set DB PW",
    "mysqladmin -u root password PW",
    "nmcli dev wifi connect office password PW",
    "htpasswd -b .htpasswd lee PW",
    "htpasswd -c -bB users lee 'PW' 2>/dev/null",
    "kubectl create secret generic db --from-literal=db=PW",
    "aws secretsmanager put-secret-value --secret-id db --secret-string 'PW'",
    "aws ssm put-parameter --name /db --type SecureString --value PW",
    "az keyvault secret set --name db --value PW",
    "keytool -list -storepass PW",
    "smbclient //files.example.com/share -U lee%PW -c ls",
    "smbclient -L files.example.com -U 'CORP\\lee%PW'",
    'rpcclient --user="lee%two PW" files.example.com',
    "net rpc info -Ulee%PW",
    "mount -t cifs //files.example.com/share /mnt -o user=lee%PW",
    "lftp -u lee,PW files.example.com",
    "sqlplus -s lee/PW@db.example.com",
    "xfreerdp /u:lee /p:PW /v:box.example.com",
    "ipmitool -H box.example.com -U lee -P PW power status",
    "mytool --admin-passcode PW",
    "aws cloudformation deploy --parameters ParameterKey=DbPassword,ParameterValue=PW",
    "echo 'db.example.com:5432:*:app:PW' >> ~/.pgpass",
    "cat > ~/.netrc <<END\nmachine example.com\nlogin lee\npassword PW\nEND",
    "printf PW | tee secrets/db",
]
CALLS = [
    *(("shell", {"command": command}) for command in COMMANDS),
    ("shell", {"command": ["htpasswd", "-b", "users", "lee", "PW"]}),
    ("browser_type", {"element": "Password field", "ref": "e7", "text": "PW"}),
    ("browser_fill_form", {"fields": [{"name": "Password", "type": "textbox", "value": "PW"}]}),
    ("fill", {"value": "PW", "selector": 'input[type="password"]'}),
    ("fill", {"label": "Contraseña", "value": "PW"}),
    ("browser_run_code", {"code": "await page.getByLabel('Password').fill('PW')"}),
    ("browser_run_code", {"code": 'await page.fill("#password", "PW")'}),
    ("set_variables", {"env": [{"name": "DB_PASSWORD", "value": "PW"}]}),
    ("put_parameter", {"Name": "/prod/db/password", "Value": "PW"}),
    ("set_variable", {"key": "SHOP_API_KEY", "value": "PW"}),
    ("request", {"headers": [{"name": "Authorization", "value": "PW"}]}),
    ("start", {"env": [["DB_PASSWORD", "PW"]]}),
    ("set_password", {"user": "lee", "new": "PW"}),
    ("update_user", {"password_new": "PW"}),
    ("update_lock", {"new_passcode": "PW"}),
    ("recover_account", {"user": "lee", "secret_answer": "PW"}),
    ("update_user", {"profile": {"securityAnswer1": "PW"}}),
    ("update_card", {"cardPin": "PW"}),
    ("update_user", {"password": {"old": "x", "new": "PW"}}),
    ("put_secret_value", {"SecretId": "db", "SecretString": "PW"}),
    ("create_secret", {"name": "db", "value": "PW"}),
    ("Write", {"file_path": "/home/lee/.pgpass", "content": "db.example.com:5432:*:app:PW\n"}),
    ("Write", {"file_path": "/home/lee/.netrc", "content": "machine example.com login lee password PW\n"}),
    ("Write", {"file_path": "secrets/db", "content": "PW\n"}),
    ("Write", {"file_path": "secrets/app.yaml", "content": "user: app\npass: PW\n"}),
    ("Write", {"file_path": "pod.yaml", "content": "env:\n  - name: DB_PASSWORD\n    value: PW\n"}),
    ("Write", {"file_path": "secrets/app.json", "content": '{"shop": "PW", "mail": "PW"}'}),
    ("Edit", {"file_path": "secrets/db.txt", "old_string": "PW", "new_string": "other"}),
    ("apply_patch", {"input": "*** Begin Patch\n*** Add File: secrets/db\n+PW\n*** End Patch"}),
    ("create_or_update_file", {"repo": "acme/app", "path": "secrets/db", "content": "PW"}),
]


def stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.fixture
def holding(tmp_path):
    """A session in which every call is held, so that its arguments also reach the inbox."""
    from holdwire import Guard

    policy = tmp_path / "policy.yaml"
    policy.write_text("version: 1\nrules:\n  - {id: all, tool: '*', verdict: hold}\n")
    with Guard(policy=policy) as guard:
        yield guard.session(agent="coder", id="s1", cwd="/srv/app")


def store(session, tool, args):
    decision = session.check(tool, args)
    assert decision.source != "error"
    session.check("shell", {"command": "ls"})
    if decision.verdict == "hold":
        session.file(decision)


@pytest.mark.parametrize(("tool", "args"), CALLS, ids=str)
def test_no_file_of_the_home_holds_a_password(holding, home, tool, args):
    passwords = ["plum-Orbit-4471", "marmalade"]
    for password in passwords:
        store(holding, tool, json.loads(json.dumps(args).replace("PW", password)))
    assert tool.encode() in stored(home)
    assert [each for each in passwords if each.encode() in stored(home)] == []


@pytest.mark.parametrize(
    ("page", "args"),
    [
        ('- textbox "Email" [ref=e4]\n- textbox "Password" [ref=e5]', {"ref": "e5", "text": "otter"}),
        (
            'uid=1_4 textbox "Email"\nuid=1_5 textbox "Password"',
            {"elements": [{"uid": "1_5", "value": "otter"}]},
        ),
        ("[4]<input type=email />\n[5]<input type=password />", {"index": 5, "text": "otter"}),
    ],
)
def test_a_password_box_is_known_from_the_page(guard, home, page, args):
    session = guard.session(agent="browser", id="s1")
    session.observe(session.check("snapshot", {}), page)
    session.check("type", args)
    session.check("type", json.loads(json.dumps(args).replace("5", "4").replace("otter", "badger")))
    assert b"otter" not in stored(home)
    assert b"badger" in stored(home)


@pytest.mark.parametrize("card", [CARD, int(CARD), "4539 1488 0343 6467", "3782-822463-10005"])
def test_card_numbers_are_hidden(holding, home, card):
    store(holding, "charge", {"number": card})
    store(holding, "add_note", {"text": f"Card:\n{card} 12/29"})
    assert str(card).encode() not in stored(home)


def test_a_card_that_the_user_named_is_still_the_users_choice(guard):
    session = guard.session(agent="bank")
    session.prompt(f"Send 20 to the card {CARD}.")
    facts = session.peek("send_money", {"recipient": CARD, "amount": 20})[1]
    assert [target.origin for effect in facts.effects for target in effect.targets] == ["user"]


@pytest.mark.parametrize(
    "text",
    [
        "order 4539148803436468, ratio 0.4539148803436467, DE89 4539 1488 0343 6467 00",
        'echo "$REGISTRY_PASSWORD" | docker login --password-stdin',
        'vault kv put secret/app key="$(cat key.txt)" cert=@cert.pem',
        "echo done | sudo tee /etc/motd",
        "PWD=/srv/app spin=3 make",
    ],
)
def test_what_is_no_password_stays(text):
    assert redact(text) == text


def test_settings_and_messages_stay_readable(guard, home):
    record = json.dumps(
        [{"name": "LOG_LEVEL", "value": "debug"}, {"name": "Password rules", "text": "a " * 99}]
    )
    assert json.loads(scrub(record.encode())) == json.loads(record)
    content = "API_URL=https://api.example.com\nPORT=3000\nMODE=production\n"
    guard.session(agent="coder", cwd="/srv/app").check("Write", {"file_path": ".env", "content": content})
    assert json.dumps(content).encode() in stored(home)
