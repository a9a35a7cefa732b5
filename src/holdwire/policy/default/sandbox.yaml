# Requests from inside `holdwire run`. See docs/sandbox-network.md.
version: 1
rules:
  - id: network.unvouched-send
    finding: network.sent
    origin: ["", field, prose, nowhere]
    verdict: hold
    unless_trusted: true
    reason: data would go to a host that nobody vouched for
    remedy: have the user name {host} in a prompt, or add it to hosts.trusted in the policy

  - id: network.opaque
    finding: network.opaque
    verdict: hold
    unless_trusted: true
    reason: the connection cannot be searched for secrets
    remedy: use HTTPS, or allow {rule} for the host {host} under overrides in the policy

  - id: network.private
    finding: network.private
    verdict: hold
    unless_trusted: true
    reason: the host is on a private network
    remedy: do without it, or add {host} to hosts.trusted in the policy

  - id: network.loopback
    finding: network.loopback
    verdict: deny
    reason: "{target} is a service of this machine, outside the sandbox"
    remedy: start the service inside, or add its port to network.ports in the policy and run again

  - id: network.credential
    finding: network.credential
    verdict: deny
    reason: a stand-in would go where the real credential is not put back
    remedy: name the variable with {host} under network.credentials, or under network.keep, in the policy and run again

  - id: network.unread-secret
    finding: network.unread-secret
    verdict: hold
    source: flow
    unless_trusted: true
    reason: the model's API would get a secret that the agent has not read
    remedy: leave the secret out, or add {host} to hosts.trusted in the policy

  - id: network.other-branch
    finding: network.branch
    verdict: hold
    reason: an unattended run pushes only to its own branch
    remedy: push to the run's own branch, or to a new one

  - id: network.telemetry
    finding: network.telemetry
    verdict: deny
    unless_trusted: true
    reason: it is a usage report, which no work needs
    remedy: go on without it, or allow {rule} under overrides in the policy
