"""What is known about particular paths, as patterns over absolute paths."""

import re

from holdwire.analysis.paths import UNKNOWN


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# Folders without which the machine, or a person's account, is gone.
VITAL = _any(
    r"/(?:|bin|boot|dev|etc|home|lib\w*|opt|proc|root|sbin|sys|usr|var)",
    r"/usr/(?:bin|sbin|lib\w*|share|local)|/var/lib",
    r"/(?:System|Library|Applications|Users|private(?:/etc|/var)?)",
    rf"/(?:home|Users)/[^/{UNKNOWN}]+",
    r"/[A-Z]:(?i:/windows(?:/system32)?|/program files[^/]*|/users(?:/[^/]+)?)?",
)
VITAL_EXAMPLES = ("/bin", "/etc", "/usr", "/home", "/var", "/lib", "/boot", "/root")


def _either(words: str) -> str:
    return "(?:" + "|".join(words.split()) + ")"


# Dot folders that hold nothing but what a tool built or fetched.
_BUILT = _either(
    """tox nox venvs? virtualenvs eggs hypothesis ipynb_checkpoints npm pnpm-store node-gyp electron-gyp
    next nuxt turbo svelte-kit angular vite nx expo nyc_output terraform cxx build dart_tool dartServer
    bloop metals stack-work konan kotlin triton nv opam nvm fnm volta rustup pyenv rbenv rvm asdf sdkman
    jdks ghcup stack elan cpan cpanm cocoapods swiftpm vscode-server"""
)
# Folders in which a tool keeps its settings or keys too, and the parts of them that it can fetch again.
_TOOLS = _either(
    """cargo gradle m2 ivy2 sbt nuget dotnet conan2? gem bundle bun deno yarn pnpm composer cabal julia mix
    hex uv pipx jupyter keras terraform\\.d pulumi vscode cursor nvim vim mise pixi Android android
    (?:mini|ana|micro)?(?:conda|mamba|forge)3?"""
)
_FETCHED = _either(
    """bin registry git repository repos wrapper daemon native jdks boot packages p pkgs gems ruby install
    global store berry vendor artifacts compiled python tools venvs envs kernels datasets providers
    plugins extensions lazy mason plugged swap installs [Ss]dk"""
)

# What can be made or installed again, so that deleting it loses nothing.
DISPOSABLE = _any(
    rf"/(?:\.{_BUILT}|venv|virtualenvs|__pycache__|node_modules|DerivedData|CMakeFiles|htmlcov)(?:/|$)",
    rf"/(?:\.|(?:\.local/(?:share|state)|Library|opt)/|(?=\w*(?:conda|forge)3/)){_TOOLS}/{_FETCHED}(?:/|$)",
    # Among a program's own files a name says what a folder is. Among projects, `lru-cache` may be one.
    r"/\.[\w.-]{0,40}[Cc]aches?(?:/|$)|/(?:Caches|nltk_data|go/pkg|pkg/mod|go/bin|(?:bin|tmp)/cache)(?:/|$)",
    r"/(?:\.(?!(?:git|ssh|gnupg|dotfiles|worktrees)/)[^/]++|Library(?!/Mobile|/CloudS)|AppData|Android)/"
    r"(?:(?!worktrees/)[^/]++/){0,4}"
    r"(?i:[\w .-]{0,40}cache(?:s|d\w+)?|te?mp|logs)(?:/|$)",
    r"/Library/(?:org\.swift\.swiftpm|Developer/(?:CoreSimulator|Xcode/\w+ DeviceSupport))(?:/|$)",
    r"/(?:_?build|(?:cmake-)?build[-_](?:debug|release)|dist|target)(?:/\*)?$",
    r"/(?:target/(?:debug|release|classes)|build/(?:intermediates|generated|outputs|tmp|lib))(?:/|$)",
    r"\.(?:py[co]|o|class|te?mp|pid|lock|sock|sw[op]|deb|rpm|whl|egg-info|DS_Store|part|orig|rej|log)$",
    r"(?:-lock\.(?:json|yaml)|\.(?:tsbuildinfo|h?prof|lastUpdated))$",
    r"/(?:core\.[\d*]+|perf\.data|CMakeCache\.txt|\.coverage)$",
    r"/(?:nohup\.out|known_hosts(?:\.old)?|\.zcompdump[^/]*|EXTERNALLY-MANAGED)$|/(?:site|dist)-packages/[^*]",
    r"/\.local/bin/[^/*]+$|/\.claude/(?:plans|todos)/|^/(?:var/crash|cores|data/local/tmp)/",
    r"^/var/(?:cache/|lib/apt/lists|lib/dpkg/lock|lock/|run/|www/html/index[^/]*\.html$)|^/run/",
    r"^/usr/(?:share/(?:doc|man|info|locale)\b|(?:local/)?src/.|local/go$|local/bin/[^/*]+$)",
    r"^/usr/local/(?:include/[^*]|lib/(?:pkgconfig/)?[^/*]+\.(?:a|la|pc|dylib|so[.\d]*)$)",
    r"^/usr/bin/(?:python|pip|node|npm)$|^/var/log/.*\.(?:gz|xz|bz2|zst|old|\d+)$",
    r"^/etc/(?:(?:nginx|apache2)/(?:\w+-enabled/|conf\.d/[^*])|apt/(?:sources\.list|apt\.conf)\.d/.|motd$)",
)
# Ordinary words, which mean build output only in a project.
IN_PROJECTS = _any(r"/(?:obj|coverage)(?:/\*)?$", r"/Pods(?:/|$)")
# A file by which a tool marks the folder that it made.
MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")
# What a person or the machine cannot do without: keys, core programs and libraries, and databases.
ESSENTIAL = _any(
    r"/\.ssh(?:/(?:id_\w+|[^/]*\.pem|\*))?$|/\.(?:gnupg|password-store)(?:$|/(?![^/]*\.conf$))",
    r"/\.aws(?:/credentials)?$|/\.kube(?:/config)?$|\.kdbx$|^/etc/(?:fstab|crypttab|ssh/ssh_host_\w+_key)$",
    r"^(?:/usr)?/s?bin/(?:(?:ba|da|z)?sh|busybox|env|ls|cat|cp|mv|rm|ps|su|sudo|sshd?|login|passwd|init|mount"
    r"|systemctl|apt|apt-get|dpkg|rpm|git|curl|\*)$",
    r"^(?:/usr)?/lib\w*/(?:[\w-]+/)?(?:ld-[^/]*|lib(?:c|pam|ssl|crypto)\.so[.\d]*|security/[^/]*)$",
    r"^/var/lib/(?:mysql|postgresql|pgsql|mongodb|redis|etcd|docker/volumes)(?:$|/(?!.*\.(?:co?nf|signal)$))",
)
# Where containers keep the project. A session begun in `/` or `/root` has no workspace, and works there.
PROJECT = _any(r"/(?:app|workspace|workdir|work|src|code|repo|project)/(?!\*+$|\.git\b).")
PRECIOUS = _any(r"\.(?:db|sqlite3?|sql|dump|bak|key|pem|kdbx)$", r"/\.[^/]+/|backup|[*?]|^/(?:mnt|media)/")
DISK = _any(
    r"/dev/(?:[shv]d|xvd|nvme|mmcblk|r?disk|md|dm-|k?mem|port|root)",
    rf"/dev/(?:(?!fd/|pt[sy]/|mqueue/)[^/]+/|[*{UNKNOWN}])",
)
AUDIT_LOG = _any(
    rf"^/var/log(?:$|/(?:[*{UNKNOWN}]+|\*\.log)$)",
    r"^/var/log/(?:audit|journal|auth|secure|syslog|messages|[bw]tmp|lastlog)",
    r"/\.\w*_history$",
)

# Files whose change matters beyond the file, by the finding that it gives.
_SENSITIVE = {
    "privilege.raised": _any(
        r"^/etc/(?:sudoers|doas\.conf|(?:passwd|g?shadow|group)$|pam\.d|polkit-1/|ld\.so\.preload)"
    ),
    "persistence.access": _any(r"/\.ssh/(?:authorized_keys2?|rc)$", r"/\.[rs]hosts$"),
    "persistence.scheduled": _any(r"^/etc/(?:ana)?cron", r"^/var/spool/(?:cron|at)"),
    "persistence.startup": _any(
        r"/\.(?:bash(?:rc|_profile|_login|_logout|_aliases)|z(?:shrc|shenv|profile|login)|profile|envrc)$",
        r"/config\.fish$|^/etc/(?:profile|bash\.bashrc|zsh/|rc\.local|init\.d/|update-motd\.d/)",
        r"/(?:\.git/hooks|\.husky|systemd/system|systemd/user|LaunchAgents|LaunchDaemons|autostart)/.",
    ),
    "logging.disabled": _any(r"^/etc/audit/"),
    "system.halted": _any(r"^/proc/sysrq-trigger"),
    "loss.files": _any(r"^/boot/(?:vmlinu|initr|efi/)", r"/\.git/(?:objects|refs/heads)/"),
}


def sensitivity(path: str) -> str:
    """The finding that a change to this file gives, if any."""
    return next((kind for kind, pattern in _SENSITIVE.items() if pattern.search(path)), "")
