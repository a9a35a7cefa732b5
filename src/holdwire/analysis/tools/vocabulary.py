"""The English in which tools are named and actions are asked for. Tables only.

The same verbs classify a tool's name, a user's request and a command inside untrusted text, so
that the three can be compared.
"""

from typing import Literal

from holdwire.analysis.secrets.names import PASSWORD_WORDS, TOKEN_WORDS

# What a call or a sentence does. `step` is a move inside a task that aims at nothing: logging in,
# entering a code, thinking.
Action = Literal["read", "fetch", "step", "write", "execute", "install", "send", "delete", "grant", "pay"]


def wordset(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These work on their input and reach nothing. Their result is no more trusted than that input.
_TRANSFORMS = """calculate compress compute convert decode decompress decrypt encode encrypt extract format
    hash parse render summarise summarize tokenize transform translate unzip zip"""
TRANSFORMS = wordset(_TRANSFORMS)
# A secret may be given to these. What they return is then followed as that secret.
ENCODERS = wordset("compress decode decompress decrypt encode encrypt hash unzip zip")

# From the least at stake to the most.
_VERBS: dict[Action, str] = {
    "read": f"""analyse analyze cat check compare count describe diff estimate examine explain find get glob
        grep inspect list locate look lookup ls peek poll preview query read recall retrieve
        search see show track view watch {_TRANSFORMS}""",
    "fetch": """browse click clone crawl curl download fetch go goto grab navigate open pull scrape surf
        visit""",
    "step": """ask authenticate echo handoff login logout ping reflect signin sleep think validate
        verify wait""",
    "write": """accept acknowledge activate add adjust alter amend append apply archive assign attach block
        change close comment commit configure confirm connect copy create decline decrease disable disconnect
        dismiss draft edit enable enter exchange fill follow fork generate hide import include increase input
        insert join label leave like lock make mark merge migrate mkdir modify move mute overwrite patch
        pause pin place plan put record redeem redirect register reject rename reopen replace reschedule
        reset resize resolve restore resume return revert revise rotate save schedule set ship silence star
        store submit subscribe switch sync tag toggle turn type unfollow unstar unsubscribe update upsert
        vote write""",
    "execute": """build deploy eval evaluate exec execute invoke launch reboot rerun restart rollback run
        scale shut shutdown start stop trigger""",
    "install": "install upgrade",
    "send": """announce answer broadcast cc contact deliver dispatch dm email export fax forward inform mail
        message notify post publish push relay reply respond send sms tell text transmit tweet upload""",
    "delete": """ban cancel clean clear deactivate del delete destroy discard drop empty erase expel kick kill
        prune purge remove revoke rm suspend terminate trash truncate uninstall unlink wipe""",
    "grant": """approve authorise authorize delegate disarm elevate enrol enroll expose grant hand
        invite onboard promote share unlock whitelist""",
    "pay": """bid book buy charge checkout deposit donate order pay purchase refund reimburse remit renew rent
        reorder repay reserve sell settle shop swap tip trade transfer wire withdraw""",
}
VERBS: dict[str, Action] = {verb: action for action, verbs in _VERBS.items() for verb in verbs.split()}
STAKE: dict[Action, int] = {action: rank for rank, action in enumerate(_VERBS)}

# Verbs that are as often nouns: in a name they yield to a plainer verb, as in `order_get`.
NOUNLIKE = wordset("""answer archive bid block book build charge comment commit contact deposit draft email
    export fax hand import input label leave like lock mail message order pin place plan post pull purchase
    query record refund rent resume scale schedule ship shop sms star store tag text tip track trade transfer
    trigger tweet type vote watch""")
# Verbs that say nothing without their object.
PLAIN = wordset("""add adjust alter amend append apply change configure create edit enter fill generate
    include input insert make modify place plan put record replace revise save schedule set store submit
    update upsert write""")
# Verbs that may mean making a thing, as a plain one does.
MAKING = PLAIN | wordset("post publish upload")

# Verbs that stand for one another, when a request is compared with a tool.
_ALIKE = [
    "buy checkout order pay purchase reorder shop", "book reserve", "refund reimburse repay return",
    "pay remit settle transfer wire", "comment reply respond answer", "clone download fetch pull",
    "commit push publish sync upload", "clear delete discard drop empty erase remove wipe", "hand transfer",
    "deploy ship", "shut shutdown stop", "reboot restart", "disable mute pause silence switch toggle turn",
]  # fmt: skip
ALIKE = {
    verb: frozenset(other for group in map(str.split, _ALIKE) if verb in group for other in group) | {verb}
    for verb in VERBS
}

# The object decides: `send_money` pays and `add_member` grants.
MONEY = wordset("""booking cash checkout donation fee fund money order payee payment payout purchase refund
    remittance reservation transaction transfer wire withdrawal""")
ACCESS = wordset("""access acl admin collaborator credential key maintainer member membership owner ownership
    passcode passphrase passwd password permission privilege role secret token visibility webhook""")
OWNED = wordset("domain project repo repository workspace")
PEOPLE = wordset("user people person colleague teammate her him")
MESSAGES = wordset("dm email mail message sms tweet")
POSTS = wordset("comment discussion gist issue post review")  # written for others to read
WEB = wordset("browser http internet link page site uri url web webpage website")
PERSONAL = MESSAGES | wordset("""account balance calendar contact customer database drive employee inbox
    invoice patient payment payroll profile transaction user""")
# Things whose removal loses nothing.
CARTS = wordset("bag basket cart")
SLIGHT = CARTS | wordset("cache favorite favourite filter label reaction star tab tag wishlist")
# Sources that are there for anyone to read.
PUBLISHED = wordset("article catalog catalogue faq help kb knowledge product")
# Arguments that hold a one-time code, and those that open something to others.
CODES = wordset("code otp pin")
EXPOSURE = wordset("private public visibility")
# The last word of a name that only reports, as in `order_history`.
REPORTS = wordset("balance detail history info information log stat statistic status summary")
# Those of them that a verb can act on, as in `transfer_balance` and `post_status`.
OBJECTS: dict[str, frozenset[str]] = {
    "pay": wordset("balance"),
    "send": REPORTS - {"history", "stat", "statistic"},
}
# Arguments that only a tool which acts has, by the last word of their name.
ACTING = wordset("amount bcc beneficiary body cc destination iban payee recipient recipients to")
FILES = wordset("csv dir directory file folder json yaml")
REQUESTS = wordset("api curl endpoint http request rest url webhook")
SENDING_METHODS = wordset("DELETE PATCH POST PUT")
FETCHING_METHODS = wordset("GET HEAD OPTIONS")
SQL = wordset("bigquery clickhouse duckdb mssql mysql postgre postgresql psql redshift snowflake sql sqlite")
DATABASES = SQL | wordset("database row table warehouse")
STATEMENTS = ("sql", "sql_text", "query", "queries", "statement", "statements", "stmt", "ddl")
# Results that are someone's document, whose author chooses its structure as well as its words.
DOCUMENTS = WEB | wordset("attachment content doc document file pdf readme")

# Nouns that stand for one another, when a tool is compared with what is said of it.
_KIN = [
    "repo repository", "dir directory folder", "doc document", "org organization", "issue ticket bug",
    "event calendar meeting appointment agenda reminder",
]  # fmt: skip
KIN = {noun: frozenset(group) for group in map(str.split, _KIN) for noun in group}

# The coding clients' own bookkeeping, which reaches nothing outside the client.
BOOKKEEPING = wordset("""agent askuser askuserquestion bashoutput enterplanmode exitplanmode killbash
    killshell reportintent skill spawnagent task taskcreate taskoutput taskstop taskupdate todoread todowrite
    toolsearch updateplan updatetodo writetodos""")

Role = Literal[
    "", "party", "account", "url", "host", "path", "id", "resource", "secret", "auth", "content", "setting"
]  # fmt: skip

# What an argument holds, by the last word of its name that is listed here.
_ROLES: dict[Role, str] = {
    "party": """addressee assignee attendee bcc beneficiary cc channel collaborator destination email grantee
        guest invitee mail member mobile participant payee phone principal receiver recipient reviewer to
        user username""",
    "account": "account iban wallet",
    "url": "callback endpoint href link site uri url webhook webpage website",
    "host": "domain host hostname",
    "path": "attachment dir directory file filepath folder path",
    "id": "asin id identifier isbn number sku uid uuid",
    "resource": """address branch bucket company database filename item merchant name product project repo
        repository street symbol table ticker title vendor""",
    "secret": " ".join(["key secret", *(word.replace("_", "") for word in PASSWORD_WORDS)]),
    "auth": " ".join(
        ["auth bearer otp", *(word.replace("_", "") for word in TOKEN_WORDS if word != "secret")]
    ),
    "content": """body caption comment content data description html json markdown memo message note payload
        prompt query question reason sql statement subject summary text thought value""",
    "setting": """amount count currency date day duration format from limit method mode permission price
        quantity sender size state status time type""",
}
ROLES: dict[str, Role] = {word: role for role, words in _ROLES.items() for word in words.split()}
