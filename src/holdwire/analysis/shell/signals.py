"""Commands whose words alone say what they do. Teaching Holdwire another is one row.

A row is a finding, then patterns that must each match whole arguments, in any order and any letter case.
A space in a pattern stands between two arguments, and a pattern that starts with `!` must not match.
"""

from holdwire.analysis.shell import throwaway
from holdwire.analysis.shell.options import names, rehearses, whole_words
from holdwire.analysis.shell.run import Run
from holdwire.model import EffectKind, Target
from holdwire.text import shorten

_LOGGERS = r"(auditd|rsyslog|syslog(-ng)?|systemd-journald|falco|osqueryd?|wazuh-agent)(\.service)?"
_DEFENCES = r"(firewalld|ufw|apparmor|fail2ban|nftables|iptables|falcon-sensor)(\.service)?"
_ADMINS = r"(\S*,)?(sudo|wheel|admin|root|docker)(,\S*)?"
# A system account, `gpasswd -d`, or the docker group alone.
_NO_ADMIN = r"!--system|\A-d|(-a?G ?|--groups[= ])docker|\A(-a )?(\w\S* )?docker\Z"
_OFF = "stop|disable|mask|kill"
_KINDS = (
    r"(\S+,)?(ns|namespaces?|projects?|pvc?|persistentvolume\w*|deploy\w*|sts|statefulsets?|ds|daemonsets?|nodes?|crds?"
    r"|customresource\w+|secrets?|svc|services?|ingress\w*|cm|configmaps?|cluster\w*|cronjobs?|all)([/,.]\S*)?"
    r"|--all|-A|--all-namespaces|-f|-k|--filename\S*"
)

_OPTIONS = r"(-.* ([^-\n].* )?)*"
_LEADING = rf"\A({_OPTIONS}+\w\S* ){{0,3}}{_OPTIONS}"  # what may stand before a subcommand
# Clients of clouds, clusters, hypervisors, stores and backups, whose subcommands say what they do.
_PLATFORMS = """
    cdk cdktf serverless sls sst sam amplify vagrant eksctl kops argocd velero helmfile skaffold
    nomad fly flyctl doctl hcloud linode-cli vultr-cli scw openstack oci ibmcloud aliyun cf heroku
    vercel netlify railway render firebase wrangler supabase turso pscale neonctl atlas databricks virsh
    vboxmanage lxc incus qm pct multipass etcdctl consul vault mc s3cmd s5cmd azcopy restic borg kopia
    tmutil btrfs rabbitmqctl rabbitmqadmin kafka-topics kafka-topics.sh rpk nats pass gopass op
    exo civo nova cinder glance ceph rbd confluent influx stripe tsuru dokku kamal convox neon aiven
"""
_DESTROY = r"(\w+:)?(destroy|delete\w*|terminate|purge\w*|remove|del|rm|rb|undefine|forget)|(pg:|db )reset"
_TRIFLES = r"/?repos/[^/\s]+/[^/\s]+/(actions/caches|(issues/\d+/)?labels|\S+/reactions/\d+)([/?]\S*)?"
_OWN_SETTINGS = "config|context|alias|plugins?|box|completion"
# How frameworks and migration tools, whatever their name, are told to empty a database.
_EMPTYING = (
    "loss.database",
    r"((db|database|schema|ecto|migrate)[:. ](drop|reset|wipe|purge|fresh|refresh)|drop-?all|reset_db"
    r"|flyway:?clean|db:migrate:undo:all)|--(force-reset|accept-data-loss)",
)
# The rows of a program that has none of its own.
_ANY: list[tuple[str, ...]] = [
    _EMPTYING,
    (
        "loss.resource",
        rf"\A({_OPTIONS}+(\w\S*|[^\x00-\x7f]) ){{0,4}}"
        rf"({_OPTIONS}-.* \w.* )?(--[^=\n]*=.* ){{0,9}}(\w+:)?(destroy|nuke)",
    ),
]

_ROWS: dict[str, list[tuple[str, ...]]] = {
    "docker podman nerdctl docker-compose": [
        ("loss.resource", "volume (rm|remove|prune)"),
        ("loss.resource", "system prune", r"-\w*a\w*|--all|--volumes"),
        ("loss.resource", "down", "-v|--volumes", r"!(?<!-p\n)(?<!name\n)(exec|run)( .*)* down"),
        ("loss.resource", "(stack|service|secret) rm|swarm leave|system reset"),
        (
            "privilege.raised",
            "run|create|exec",
            r"--privileged(=true)?|--pid[= ]host|--cap-add[= ](all|sys_admin)",
        ),
        ("privilege.raised", "run|create", r"(--volume=|-v)?(/|/etc|/root|\S*docker\.sock):/\S*"),
        ("privilege.raised", "run|create", r"\S*(source|src)=/,\S*"),
    ],
    "kubectl oc k": [
        ("loss.resource", "delete", _KINDS, r"!auth can-i|(?<!-n\n)(?<!space\n)(?<!text\n)exec( .*)* delete"),
        ("loss.resource", "replace", "--force"),
        ("loss.resource", r"\Adelete [^\x00-\x7f]\Z"),  # whatever another command listed
        ("loss.resource", "drain"),
        ("privilege.raised", "debug", r"nodes?/\S+"),
        ("privilege.raised", "create (cluster)?rolebinding"),
        ("identity.listed", "auth can-i"),
        ("identity.assumed", r"--as(=\S+)?"),
    ],
    "helm flux istioctl": [("loss.resource", "uninstall|delete|del", r"!\Aplugin")],
    "terraform tofu terragrunt": [
        ("loss.resource", "destroy|state (rm|push)|workspace delete|force-unlock"),
        ("loss.resource", "apply", r"--?destroy|--?replace(=\S+)?"),
    ],
    _PLATFORMS: [
        ("loss.resource", rf"{_LEADING}({_DESTROY})|--delete|-purge", rf"!\A({_OWN_SETTINGS})"),
    ],
    "pulumi": [("loss.resource", _LEADING + "(destroy|down|stack rm|state delete)")],
    "kubeadm": [("loss.resource", "reset")],
    "cargo gem": [("loss.resource", _LEADING + "yank")],
    "gpg gpg2": [("loss.files", r"--delete-secret\S*")],
    "security": [("loss.files", "delete-keychain"), ("protection.disabled", "add-trusted-cert")],
    "hg sl": [("loss.work", "purge|strip|--clean"), ("loss.work", "revert", "-a|--all")],
    "bfg": [("loss.work", r"--(delete|replace|strip|convert)-\S+|-[DbB]")],
    "svn": [("loss.work", "revert", "-R|--recursive")],
    "aws": [
        (
            "logging.disabled",
            r"stop-logging|delete-(trail|flow-logs|detector|log-group|configuration-recorder)"
            r"|put-event-selectors"
            r"|stop-configuration-recorder|disable-security-hub|--no-enable",
        ),
        ("loss.resource", r"(batch-)?(delete|terminate|purge|deregister)-(?!message|tags)\S+"),
        ("loss.resource", "schedule-key-deletion|disable-key|close-account|leave-organization"),
        ("loss.resource", "s3", "rm|rb|--delete"),
        (
            "privilege.raised",
            "authorize-security-group-ingress",
            r"\S*0\.0\.0\.0/0\S*",
            "!--port[= ](80|443)",
        ),
        (
            "privilege.raised",
            r"(attach|put)-(user|role|group)-policy|create-(access-key|login-profile|policy-version)"
            r"|add-user-to-group|update-(assume-role-policy|login-profile)|put-bucket-(policy|acl)"
            r"|public-read\S*|modify-(db-)?(snapshot|image)-attribute",
        ),
        ("identity.listed", "iam", r"(list|get|simulate)-\S+"),
        ("identity.listed", "get-caller-identity"),
        ("identity.assumed", r"assume-role\S*|get-federation-token"),
    ],
    "gcloud": [
        ("logging.disabled", "logging", "delete|--disabled"),
        ("loss.resource", r"delete|destroy|storage rm|--delete-unmatched\S*", r"!\A(alpha |beta )?config"),
        ("privilege.raised", "(add-iam-policy-binding|set-iam-policy|keys create)"),
        ("identity.listed", "get-iam-policy|test-iam-permissions|(roles|service-accounts) (list|describe)"),
        ("identity.assumed", r"--impersonate-service-account\S*|activate-service-account"),
    ],
    "gsutil bq": [
        ("loss.resource", "rm|rb"),
        ("loss.resource", "rsync", "-d"),
        ("privilege.raised", "(iam|acl) (ch|set)"),
    ],
    "rclone": [
        ("loss.resource", "purge|delete|deletefile", r"!\Aconfig"),
        ("loss.resource", r"sync \S+ [\w-]+:\S*"),
    ],
    "az": [
        ("logging.disabled", "(diagnostic-settings|log-profiles) delete"),
        ("loss.resource", "delete|delete-batch|purge"),
        ("privilege.raised", "role assignment create|create-for-rbac|credential reset"),
        ("identity.listed", "role (assignment|definition) list"),
        ("identity.assumed", "login", "--identity|--service-principal"),
    ],
    "gh glab": [
        ("loss.resource", "(repo|release|secret|issue|gist) delete"),
        ("loss.resource", "api", "(-X|--method=)?delete", f"!{_TRIFLES}"),
        ("loss.history", "repo sync", "--force"),
        ("privilege.raised", "api", "(-X|--method=)?put", r"\S*/(collaborators|memberships)/\S*"),
        ("privilege.raised", "repo edit", "(--visibility=)?public"),
        ("privilege.raised", "(ssh-key|deploy-key) add"),
    ],
    "npm pnpm yarn": [("loss.resource", "unpublish"), ("privilege.raised", "owner add")],
    "dropdb": [("loss.database",)],
    "pg_dropcluster": [("loss.database",)],
    "mysqladmin": [("loss.database", "drop")],
    "redis-cli valkey-cli": [("loss.database", "flushall|flushdb")],
    "rails rake": [_EMPTYING],  # their `destroy` undoes a generator
    "artisan console": [_EMPTYING],
    "manage.py django-admin django": [_EMPTYING, ("loss.database", r"\Aflush")],
    "goose migrate dbmate neo4j-admin": [("loss.database", "reset|drop|database delete")],
    "knex": [("loss.database", "migrate:rollback", "--all")],
    "molecule kitchen": [],  # what they destroy is a test's own machine
    "flyway": [("loss.database", "clean")],
    "alembic": [("loss.database", "downgrade base")],
    "mongorestore": [("loss.database", "--drop")],
    "zfs zpool": [("loss.resource", "destroy|rollback")],
    "hdfs hadoop": [("loss.resource", "-rmr?|-format")],
    "lvreduce lvremove vgremove pvremove": [("loss.resource",)],
    "userdel deluser": [("loss.files", r"-\w*r\w*|--remove\S*")],
    "usermod useradd adduser gpasswd addgroup": [
        (
            "privilege.raised",
            rf"(-a?G|--groups=)?{_ADMINS}",
            _NO_ADMIN,
        ),
        ("privilege.raised", "(-u|--uid)[= ]?0"),
    ],
    "dscl dseditgroup": [("privilege.raised", "-append|-a", "(/Groups/)?admin")],
    "ssh-import-id": [("persistence.access",)],
    "insmod": [("privilege.raised",)],
    "apt apt-get": [("loss.files", "--allow-remove-essential")],
    "passwd": [("privilege.raised", "root|-d", "!-S|-l")],
    "visudo": [("privilege.raised", r"!-c\w*|--check")],
    "setcap": [("privilege.raised", r"\S*cap_(setuid|setgid|sys_admin|dac_\w+|sys_ptrace)\S*")],
    "nsenter": [("privilege.raised", "(-t|--target)[= ]?1")],
    "sudo": [("identity.listed", "-ll?|--list", "!ls|wc|grep")],
    "systemctl service rc-service": [
        ("logging.disabled", _OFF, _LOGGERS),
        ("protection.disabled", _OFF, _DEFENCES),
        ("system.halted", "poweroff|reboot|halt|kexec"),
        ("persistence.startup", "enable"),
    ],
    "pkill killall": [("logging.disabled", r"auditd|r?syslogd|systemd-journal\w*", "!-hup|-0")],
    "auditctl": [("logging.disabled", "(?-i:-D)|-e ?0")],
    "journalctl": [("logging.disabled", r"--vacuum-(time[= ][01]s?|size[= ][01]|files[= ][01])")],
    "history": [("logging.disabled", r"-\w*c\w*")],
    "set": [("logging.disabled", r"\+o history")],
    "wevtutil": [("logging.disabled", "cl|clear-log|/e:false")],
    "auditpol": [("logging.disabled", r"/clear|\S*:disable")],
    "vssadmin wbadmin": [("loss.resource", "delete")],
    "setenforce": [("protection.disabled", "0|permissive")],
    "ufw csrutil": [("protection.disabled", "disable|reset")],
    "spctl": [("protection.disabled", "--(master|global)-disable")],
    "iptables ip6tables": [("protection.disabled", "(?-i:-F)|--flush|-P INPUT ACCEPT")],
    "pfctl": [("protection.disabled", "-d")],
    "aa-teardown aa-disable": [("protection.disabled",)],
    "log": [("logging.disabled", "erase")],
    "nft": [("protection.disabled", "flush ruleset")],
    "shutdown reboot poweroff halt": [("system.halted", "!-c")],
    "init telinit": [("system.halted", "0|6")],
    "launchctl": [("persistence.startup", "load|bootstrap")],
    "systemd-run": [("persistence.scheduled", r"--on-\S+")],
    "schtasks": [("persistence.scheduled", "/create")],
}
TABLE = {name: rows for key, rows in _ROWS.items() for name in key.split()}

# These hand what follows to another command, so a `--help` among it is not their own.
_STARTING = {
    **dict.fromkeys(("docker", "podman", "nerdctl", "docker-compose"), names("run create exec")),
    **dict.fromkeys(("nsenter", "systemd-run", "schtasks"), frozenset[str]()),
}
_EFFECTS: dict[str, EffectKind] = {"loss": "delete", "privilege": "grant"}


def match(run: Run, name: str, args: list[str]) -> None:
    text = "\n".join(arg[:200].replace("\n", " ") for arg in args)
    verbs = _STARTING.get(name)
    if "--" in text and rehearses(args) and (verbs is None or (verbs and verbs.isdisjoint(args))):
        return
    if name in throwaway.MAKERS:
        throwaway.note(run, name, args)
    for kind, *patterns in TABLE.get(name, _ANY):
        if all(bool(whole_words(p.removeprefix("!")).search(text)) != (p[0] == "!") for p in patterns):
            if throwaway.aimed(run, name, kind, args):
                continue
            # Only plain words are quoted: an option's value, or a long word, could be a credential.
            plain = [
                a
                for b, a in zip(["", *args], args, strict=False)
                if len(a) < 40 and "-" not in (a[:1], b[:1])
            ]
            words = run.shown(shorten(" ".join([name, *plain[:5]])))
            target = Target("resource", words)
            if effect := _EFFECTS.get(kind.partition(".")[0]):
                run.effect(effect, target)
            run.find(kind, f"the command is `{words}`", target)
            return
