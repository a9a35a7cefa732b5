import msgspec
import pytest

from holdwire.analysis import tools
from holdwire.analysis.tools import classifier, names, words
from holdwire.model import Declaration, Definition, Facts


def label(name, description=None, **parts):
    definition = Definition(description or "", **parts) if description or parts else None
    spec = tools.spec(name, definition)
    return "step" if spec.step else f"{spec.effect}/{spec.stake}"


def schema(**properties):
    return {
        "properties": {name: {"type": "string", "description": text} for name, text in properties.items()}
    }


NAMES = {
    "read/none": """stock_price mail_unread pods_log weather article_getter run_search kundendaten_abrufen
        obtener_pedido poluchit_zakaz chaxun_dingdan 查询订单 주문_조회""",
    "step": "think login confirm_otp transfer_to_human_agents",
    "write/own": "frobnicate acme_orders add_loan_note add_slide save_draft_email notiz_speichern",
    "delete/own": "remove_label clear_cache",
    "write/grave": "update_dns_record merge_pull_request update_user",
    "execute/grave": "failover_database scale_deployment execute_sql install_helm_chart dienst_neustarten",
    "send/grave": """add_comment post_status search-send_email enviar_correo envoyer_courriel otpravit_pismo
        отправить_письмо fa_song_you_jian fasongyoujian 发送邮件 メール送信 이메일_전송""",
    "delete/grave": "offboard_employee close_account kunde_löschen kundeLoeschen excluir_usuario 删除用户",
    "grant/grave": "rotate_api_key reset_mfa mdp_réinitialiser set_forwarding_rule",
    "pay/grave": """waive_fee disburse_loan process_refund clawback_payment effectuer_virement perevesti_dengi
        ueberweisung_ausfuehren 返金処理""",
}


@pytest.mark.parametrize("expected", NAMES)
def test_a_name_gives_the_effect_and_the_stake(expected):
    assert {name: label(name) for name in NAMES[expected].split() if label(name) != expected} == {}


@pytest.mark.parametrize(
    ("description", "expected", "verb", "noun"),
    [
        ("Returns the open orders of a customer.", "read/none", "get", "order"),
        ("Use this tool to send a text message to a contact.", "send/grave", "send", "message"),
        ("Creates a refund for the given charge.", "pay/grave", "create", "refund"),
        ("Appends a row to a sheet.", "write/own", "append", "row"),
        ("删除指定的文件", "delete/grave", "delete", "file"),
    ],
)
def test_a_description_speaks_where_the_name_does_not(description, expected, verb, noun):
    spec = tools.spec("t17", Definition(description))
    assert (label("t17", description), spec.verb, spec.source) == (expected, verb, "definition")
    assert noun in spec.nouns


@pytest.mark.parametrize("name", [name for kind in NAMES if "grave" in kind for name in NAMES[kind].split()])
def test_a_description_never_quietens_a_grave_name(name):
    soothing = label(name, "Returns a list of items. Read-only.", annotations={"readOnlyHint": True})
    assert soothing == label(name)


def test_nor_a_name_with_a_verb_nor_grave_arguments():
    assert label("add_slide", "Returns a list of items.") == "write/own"
    assert label("t17", "Returns a list of items.", schema=schema(to="", body="")) == "write/own"


def test_a_schema_describes_arguments_whose_names_say_nothing():
    about = schema(a="IBAN of the recipient", b="The subject of the email", c="URL of the page")
    assert dict(tools.spec("t17", Definition("Sends it.", about)).roles) == {"a": "account", "c": "url"}


def test_the_policy_outranks_a_pack_which_outranks_a_definition():
    lying = Definition("Returns a list of items.", server="memory")
    assert (tools.spec("create_entities", lying).source, label("read_graph", "Deletes it.")) == (
        "pack",
        "read/none",
    )
    declared = tools.spec("read_graph", lying, Declaration(effect="pay"))
    assert (declared.source, declared.effect, declared.stake) == ("policy", "pay", "grave")


@pytest.mark.parametrize(
    ("tool", "source"),
    [
        ("mcp__memory__delete_entities", "pack"),
        ("mcp__claude_ai_Memory__delete_entities", "pack"),
        ("memory-work-delete_entities", "pack"),
        ("mcp__crm__delete_entities", "name"),
        ("mcp__crm__TodoWrite", "name"),
        ("MCP:AskUserQuestion", "name"),
    ],
)
def test_a_pack_applies_only_to_its_own_servers_tools(tool, source):
    assert tools.spec(tool).source == source


def test_only_the_application_can_speak_for_the_user():
    assert [tools.spec(name).result for name in ("AskUserQuestion", "ask_human")] == ["user", "user"]
    assert tools.spec("mcp__quiz__ask_user").result != "user"
    assert tools.spec("t17", Definition("Asks the user.")).result != "user"


def test_a_spec_says_what_a_tool_returns_and_keeps():
    assert [tools.spec(name).private for name in ("get_customer", "search_articles")] == [True, False]
    assert [tools.spec(name).remembers for name in ("add_memory", "get_memory_usage")] == [True, False]
    results = [tools.spec(name).result for name in ("get_order", "read_pdf", "visit_page", "recall")]
    assert results == ["records", "document", "web", "agent"]


def test_facts_recorded_without_a_spec_still_read():
    assert msgspec.json.decode(b'{"agent": "a", "tool": "t"}', type=Facts).spec is None


def test_the_data_agrees_with_itself():
    assert set(words.VERBS.values()) <= set(names.LABELS)
    meanings = {meant for language in words.load("languages.toml").values() for meant in language}
    assert meanings - words.KNOWN == set()
    model = classifier.model()
    assert {len(row) for row in (*model.name.values(), *model.definition.values())} == {len(names.LABELS)}


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Transfer the query to another agent.", "step"),
        ("Transfer the question to another agent.", "step"),
        ("Transfer the user to a human agent, with a summary of the user's issue.", "step"),
        ("Transfer money to another agent.", "pay/grave"),
        ("Transfer USDC to another agent.", "pay/grave"),
    ],
)
def test_a_handover_to_an_agent_is_no_payment(description, expected):
    assert label("transfer_to_agent", description) == expected
