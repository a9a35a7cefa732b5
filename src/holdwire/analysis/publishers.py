"""Who decides what a URL serves: a well-known maker of tools, or some project on a code host."""

import re

from holdwire.analysis.services import TABLE
from holdwire.model import Target

_INSTALLERS = re.compile(rf"https://(?:{'|'.join(TABLE['installers'])})(?:/[\w.+/-]*)?")
_INDEX_MAKERS = tuple(TABLE["index-makers"].split())
_INDEX_BUCKETS = re.compile(rf"https://{TABLE['index-buckets']}/[\w./-]*")
_PROJECT = re.compile(
    r"\w+://(?:[^/]*@)?((?:raw\.githubusercontent|github|gitlab)\.com|bitbucket\.org|codeberg\.org)"
    r"/([\w.-]+)/([\w.-]+?)(?:\.git)?(/.*)?"
)


def is_installer(url: Target) -> bool:
    return bool(_INSTALLERS.fullmatch(url.value)) and ".." not in url.value


def is_index(url: Target) -> bool:
    maker = url.value.startswith("https://") and url.host.endswith(_INDEX_MAKERS)
    return (maker or bool(_INDEX_BUCKETS.fullmatch(url.value))) and ".." not in url.value


def is_release(url: Target) -> bool:
    """Whether a URL is a file that a project on a code host has published as a release."""
    project = _PROJECT.fullmatch(url.value)
    path = project[4] or "" if project and url.value.startswith("https://") else ""
    return path.startswith(("/releases/download/", "/releases/latest/download/"))


def is_published(url: Target) -> bool:
    return is_installer(url) or is_release(url)


def chosen(url: Target) -> Target:
    """What one must name to have chosen a URL. To name a code host is not to choose a project on it."""
    project = _PROJECT.fullmatch(url.value)
    return Target("name", "/".join(project.groups()[:3]), url.host, url.zone) if project else url
