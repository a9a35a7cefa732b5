"""The whole server: the parts of its API, and then the console."""

from holdwire.console import site
from holdwire.server.parts import API, Part

PARTS = (*API, Part(site.ROUTES, documented=False))
