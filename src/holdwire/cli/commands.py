"""The commands by job: each one's `module:attribute` in this package (a function or a group) and summary."""

JOBS: dict[str, dict[str, tuple[str, str]]] = {
    "Get started": {
        "demo": ("demo:app", "Play attacks and normal work, with and without Holdwire."),
        "init": ("init:init", "Write a starter policy and show a first block."),
        "check": ("check:check", "Explain the verdict for one shell command. Runs nothing."),
    },
    "Guard an agent": {
        "install": ("install:install", "Guard a coding agent through its hooks."),
        "uninstall": ("install:uninstall", "Remove Holdwire's hooks from a coding agent."),
        "run": ("run:run", "Run an agent, or any command, in a sandbox."),
        "doctor": ("doctor:doctor", "Prove that the installed hooks block and pass calls."),
        "selftest": ("doctor:selftest", "Prove that the hooks work, without any client."),
        "mcp": ("mcp:app", "Guard an MCP server, and scan or pin its tools."),
        "proxy": ("proxy:proxy", "Guard an agent by standing in front of its model's API."),
        "repo": ("repo:app", "Check what a coding agent writes."),
    },
    "See what happened": {
        "status": ("status:status", "Show agents, waiting holds and the policy in force."),
        "why": ("log:why", "Explain the last stop, or any decision, in full."),
        "log": ("log:log", "Show recent decisions, or follow them."),
        "undo": ("undo:undo", "Bring back the work that an agent's call destroyed."),
        "ledger": ("ledger:app", "Verify and read the record of decisions."),
    },
    "Answer holds and contain agents": {
        "holds": ("holds:holds", "List the calls that wait for a person."),
        "approve": ("holds:approve", "Let a held call run."),
        "reject": ("holds:reject", "Refuse a held call."),
        "pause": ("pause:pause", "Stop nothing in this project for a while."),
        "quarantine": ("contain:quarantine", "Deny every call of an agent."),
        "restore": ("contain:restore", "Return an agent to normal."),
        "kill": ("contain:kill", "Deny every further call of a session."),
        "ban": ("contain:ban", "Deny every agent's calls to a host, address or account."),
    },
    "Change and test the policy": {
        "policy": ("policy:app", "Lint, test and manage policies."),
        "tools": ("tools:tools", "Show what each tool is taken to do, or write that as a policy."),
        "allow": ("allow:allow", "Vouch for a host or a package."),
        "replay": ("replay:replay", "Decide recorded sessions."),
        "copilot": ("assist:copilot", "Draft rules from plain words. They can only tighten."),
    },
    "Detect attacks and investigate": {
        "decoy": ("decoy:app", "Plant fake credentials that give an attack away."),
        "sanitize": ("sanitize:sanitize", "Make untrusted text safer to show to a model."),
        "fleet": ("fleet:app", "Query history, trace an incident and cure it."),
        "report": ("assist:report", "Write an incident's report."),
    },
    "Run a server": {
        "serve": ("serve:serve", "Run the server and the console."),
        "console": ("console:console", "Print a link that signs a browser in to the console."),
        "token": ("token:app", "Create and revoke the server's tokens, on its machine."),
        "move-in": ("move_in:move_in", "Move this home's state into a database that replicas share."),
        "enrol": ("enrol:enrol", "Make this machine's guards follow a server."),
        "integrations": ("integrations:app", "Connect metrics, traces, a SIEM, webhooks, Slack and Guild."),
    },
    "Look after Holdwire": {
        "stop": ("stop:stop", "Stop the server and the resident processes."),
        "repair": ("repair:repair", "Replace a lost or damaged control database."),
        "model": ("model:app", "Choose a model to review calls, and see what it has cost today."),
        "completion": ("completion:completion", "Print the script for a shell's tab completion."),
    },
}
COMMANDS = {name: entry for commands in JOBS.values() for name, entry in commands.items()}
