"""`holdwire repair`."""

from holdwire.cli import output
from holdwire.cli.options import Json
from holdwire.home import open_home
from holdwire.state.caller import user_name
from holdwire.state.repair import repair as mend


def repair(json: Json = False) -> None:
    """Replace a lost or damaged control database, and contain again what the ledger says was contained."""
    done = mend(open_home(), user_name())
    output.report(json, {"repaired": bool(done), "steps": done}, "\n".join(done) or "Nothing is damaged.")
