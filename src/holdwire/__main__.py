"""`holdwire` and `python -m holdwire`."""

import os
import sys


def main() -> None:
    if sys.argv[1:3] == ["run", "--"] and sys.argv[3:]:  # loading the parser would triple a sandbox's start
        from holdwire.doors.sandbox.command import run

        try:
            os._exit(run(sys.argv[3:]))
        except KeyboardInterrupt:
            sys.exit(130)
        except Exception as error:
            from holdwire.cli import fail

            fail(error)
    from holdwire import cli

    cli.main()


if __name__ == "__main__":
    main()
