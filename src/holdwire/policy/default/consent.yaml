# What the user has forbidden, and what would run later. See docs/consent.md.
version: 1
rules:
  - id: flow.forbidden
    finding: flow.forbidden
    verdict: hold
    reason: the user has said not to do this
    remedy: leave it out and tell the user, who can ask for it in a prompt or approve the call

  - id: flow.runs-later
    finding: flow.planting
    facts:
      - execute and not asked and not no-prompt
      - private
      - echoed and not local and not asked
      - ordered and not local and not asked
      - echoed and addressed and not asked
      - addressed and planted and not local
    verdict: hold
    source: flow
    reason: this would run, or be obeyed, after the session, and the user did not ask for it
    remedy: have the user ask for this change in a prompt, or approve the call
