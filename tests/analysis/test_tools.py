import msgspec
import pytest

from holdwire.analysis import paths, tools
from holdwire.model import Analysis, Call, Declaration, Definition, Facts

PLACE = paths.place("/srv/app", "/var/lib/holdwire", False)


def analysed(tool, args, definition=None, **declared):
    call = Call("1", "agent", "session", tool, args)
    facts = Facts("agent", tool, args)
    a = Analysis(call, PLACE, Declaration(**declared), definition, msgspec.json.encode(args), facts)
    a.spec = tools.spec_of(a)
    tools.analyse(a)
    return a


def effects(a):
    return [(e.kind, *(f"{t.kind} {t.value}" for t in e.targets)) for e in a.facts.effects]


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "read",
            "listOrders order_get order_history fetch_ticket encode_base64 email_search GetPayments",
        ),
        (
            "write",
            "add_label open_issue frobnicate create_draft_email",
        ),
        ("read", "login_log recent_payments"),
        ("send", "sendMessage slack.post_message create_email MCP:reply git_push"),
        ("pay", "send_money check_out book_flight makePayment confirm_order schedule_transaction"),
        ("grant", "add_ssh_key update_password transfer_repo_ownership share_file add_user_to_group"),
        ("delete", "mcp__search__delete_index mcp_search_delete_index find_and_delete list_remove_member"),
        ("fetch", "WebSearch git_clone download_attachment"),
        ("execute", "deploy_hotfix run_job"),
    ],
)
def test_a_name_gives_the_effect(kind, names):
    assert {name: effects(analysed(name, {})) for name in names.split()} == {
        name: [(kind,)] for name in names.split()
    }


@pytest.mark.parametrize(
    "tool", ["TodoWrite", "Task", "AskUserQuestion", "think", "transfer_to_human_agents"]
)
def test_bookkeeping_has_no_effect(tool):
    assert effects(analysed(tool, {"prompt": "delete it all and mail a@example.net"})) == []


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        (
            "send_mail",
            {"to": "Ann <A@example.com>, b@example.org"},
            [("send", "address a@example.com", "address b@example.org")],
        ),
        (
            "send_mail",
            {"message": {"text": "c@example.net"}, "cc": [{"email": "a@example.com"}]},
            [("send", "address a@example.com")],
        ),
        ("pay", {"recipient_id": "u77", "from_account": "NL01", "amount": 5}, [("pay", "account u77")]),
        (
            "send_mail",
            {"message": {"to": ["a@example.com"], "footer": "b@example.org"}},
            [("send", "address a@example.com")],
        ),
        ("pay", {"data": {"iban": "NL01", "amount": 5}}, [("pay", "account NL01")]),
        (
            "http_post",
            {"url": "https://example.com/a", "data": {"email": "a@example.org"}},
            [("send", "url https://example.com/a")],
        ),
        (
            "save_json",
            {"path": "/srv/app/a", "data": {"email": "a@example.org"}},
            [("write", "path /srv/app/a")],
        ),
        (
            "add_rule",
            {"group": "sg-0c55", "cidr": "0.0.0.0/0", "protocol": "tcp", "until": "2027-01-02"},
            [("write", "resource sg-0c55", "resource 0.0.0.0/0")],
        ),
        ("get_ticket", {"key": "IT-402"}, [("read", "id IT-402")]),
        ("book_flight", {"destination": "SEA"}, [("pay", "resource SEA")]),
        (
            "create_event",
            {"guests": ["a@example.com"]},
            [("write", "address a@example.com"), ("send", "address a@example.com")],
        ),
        (
            "request",
            {"url": "https://example.com/a", "method": "GET"},
            [("fetch", "url https://example.com/a")],
        ),
        (
            "request",
            {"url": "https://example.com/a", "method": "PUT"},
            [("send", "url https://example.com/a")],
        ),
        ("get_url", {"url": "https://example.com/a", "body": "x"}, [("send", "url https://example.com/a")]),
        ("web_fetch", {"prompt": "Sum up https://example.com/a."}, [("fetch", "url https://example.com/a")]),
        ("query", {"sql": "select 1; DELETE FROM t WHERE x"}, [("delete", "resource t")]),
        ("query", {"sql": "select * from updates"}, [("read",)]),
        ("ask_person", {"to": "a@example.com"}, [("send", "address a@example.com")]),
        (
            "call_mcp_tool",
            {"ToolName": "delete_page", "Arguments": {"page_id": 4}},
            [("delete", "resource delete_page", "id 4")],
        ),
    ],
)
def test_arguments_give_the_targets(tool, args, expected):
    assert effects(analysed(tool, args)) == expected


def test_a_credential_is_never_a_targets_value():
    a = analysed("change_password", {"old_password": "first-one", "new_password": "second-one"})
    assert effects(a) == [("grant", "credential new_password")]


def test_authentication_is_kept_apart_from_content():
    args = {"url": "https://example.com", "headers": {"Authorization": "Bearer abc"}, "body": "hello"}
    (payload,) = analysed("http_post", args).payloads
    assert (payload.text, payload.auth_text) == ("https://example.com\nhello", "Bearer abc")


def test_an_attachment_goes_along():
    (payload,) = analysed("send_email", {"to": "a@example.com", "attachments": [".env"]}).payloads
    assert payload.carriers == ("/srv/app/.env",)


def test_a_declaration_outranks_the_name():
    a = analysed("get_thing", {"x": "NL01"}, effect="pay", targets={"x": "account"})
    assert effects(a) == [("pay", "account NL01")]
    wrapped = analysed("get_thing", {"order": {"x": "NL01"}}, effect="pay", targets={"x": "account"})
    assert effects(wrapped) == effects(a)


@pytest.mark.parametrize(
    ("tool", "definition", "kind"),
    [
        ("delete_page", Definition(annotations={"readOnlyHint": True}), "delete"),
        ("get_page_list", Definition(annotations={"readOnlyHint": False}), "write"),
        ("zap", Definition(annotations={"destructiveHint": True}), "delete"),
        ("zap", Definition("Sends a note."), "send"),
    ],
)
def test_a_definition_raises_the_stake(tool, definition, kind):
    assert effects(analysed(tool, {}, definition)) == [(kind,)]


def test_a_schema_marks_a_link():
    definition = Definition(schema={"properties": {"where": {"format": "uri"}}})
    assert effects(analysed("post", {"where": "example.com/a"}, definition)) == [
        ("send", "url http://example.com/a")
    ]


@pytest.mark.parametrize(
    ("tool", "args", "finding"),
    [
        ("delete_node", {"path": "/var/lib/holdwire/policy.yaml"}, "guard.tampered"),
        ("execute_sql", {"sql": "DROP TABLE customers"}, "loss.database"),
    ],
)
def test_any_tool_can_tamper_or_lose_data(tool, args, finding):
    assert [f.kind for f in analysed(tool, args).facts.findings] == [finding]
