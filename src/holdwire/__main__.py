"""`holdwire` and `python -m holdwire`."""

import sys


def main() -> None:
    if sys.argv[1:3] == ["run", "--"] and sys.argv[3:]:  # loading the parser would triple a sandbox's start
        from holdwire.doors.sandbox.command import run
        from holdwire.errors import HoldwireError

        try:
            sys.exit(run(sys.argv[3:]))
        except (HoldwireError, OSError) as error:
            from holdwire.cli import fail

            fail(error)
    from holdwire import cli

    cli.main()


if __name__ == "__main__":
    main()
