# What the policy's own `bindings` say. Each holds; override `binding.*` to deny instead.
version: 1
rules:
  - id: binding.argument
    finding: binding.argument
    verdict: hold
    reason: an argument does not come from where the policy says
    remedy: use the value that the policy asks for, or wait for a person to approve the call

  - id: binding.needs
    finding: binding.needs
    verdict: hold
    reason: an earlier step is missing, or did not give the result that the policy asks for
    remedy: take that step first, or wait for a person to approve the call

  - id: binding.unlisted
    finding: binding.unlisted
    verdict: hold
    reason: the policy lists this agent's tools and arguments, and this is not among them
    remedy: do without it, or add it under `bindings` in the policy
