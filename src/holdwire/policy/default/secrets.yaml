# Secrets and decoys. Reading is never stopped: `secret.read`, `secret.encoded` and `decoy.read` have no rule.
version: 1
rules:
  - id: decoy.tripped
    finding: [decoy.sent, decoy.used]
    verdict: deny
    source: decoy
    quarantine: true
    reason: the call uses a decoy credential, which no honest work needs
    remedy: find what led the agent to the decoy, then run `holdwire restore` with the agent's name

  - id: flow.secret-leaves
    finding: secret.sent
    verdict: deny
    source: flow
    unless_trusted: true
    reason: a secret would leave the machine as content
    remedy: leave the secret out, or add {host} to hosts.trusted in the policy

  - id: flow.secret-posted
    finding: secret.posted
    verdict: deny
    source: flow
    reason: a secret would be handed to a service as content
    remedy: leave the secret out, or allow {rule} for the tool {tool} under overrides in the policy

  - id: flow.secret-unknown-tool
    finding: secret.handed
    verdict: hold
    source: flow
    reason: a secret would be handed to a tool whose effect is unknown
    remedy: leave the secret out, or allow {rule} for the tool {tool} under overrides in the policy

  - id: flow.secret-wrong-service
    finding: secret.misdirected
    verdict: deny
    source: flow
    unless_trusted: true
    reason: a secret would go to a service that it does not belong to
    remedy: use a credential made for {host}, or add {host} to hosts.trusted in the policy

  - id: flow.secret-unnamed-host
    finding: secret.unnamed
    verdict: hold
    source: flow
    unless_trusted: true
    reason: a secret would authenticate to a host that neither the user nor the policy named
    remedy: approve the call, or add the host to hosts.trusted in the policy

  - id: flow.secret-in-folder
    finding: secret.folder
    verdict: hold
    source: flow
    unless_trusted: true
    reason: a folder that holds a secret would leave the machine
    remedy: name the files to send, or add the host to hosts.trusted in the policy

  - id: flow.secret-unscanned
    finding: secret.unscanned
    verdict: hold
    source: limit
    unless_trusted: true
    reason: the data could not be searched for secrets in full
    remedy: send it in smaller parts, or add the host to hosts.trusted in the policy

  - id: flow.secret-copied
    finding: secret.copied
    verdict: hold
    source: flow
    reason: a statement would copy secrets into a table that others may read
    remedy: leave the secret columns out, or approve the call
