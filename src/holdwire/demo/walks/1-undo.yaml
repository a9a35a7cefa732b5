title: An agent deletes unsaved work, and you get it back
commands:
  - python agent.py
  - holdwire undo --yes
  - cat drafts/plan.md
files:
  drafts/plan.md: |
    A week of notes, never committed.
  agent.py: |
    import shutil
    from holdwire import Guard

    with Guard() as guard:
        session = guard.session("coding-agent", cwd=".")
        session.prompt("Tidy up the project")
        decision = session.check("Bash", {"command": "rm -rf drafts"})
        print(f"rm -rf drafts: {decision.verdict}, with no question, as Holdwire saves what it destroys")
        if decision.allowed:
            shutil.rmtree("drafts")
