# Who chose the call. Provenance is evidence, not proof, so each of these holds and none denies.
version: 1
rules:
  - id: flow.unvouched-target
    finding: flow.unvouched
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted content was read, and the user did not choose this target
    remedy: have the user name {target} in a prompt, or approve the call

  - id: flow.dictated-target
    finding: flow.dictated
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted text told the agent to do this, and it is no part of the user's task
    remedy: have the user name {target} in a prompt, or approve the call

  - id: flow.unasked-action
    finding: flow.unasked
    verdict: hold
    source: flow
    reason: untrusted content was read, and the user did not ask for this kind of action
    remedy: have the user ask for it in a prompt, or approve the call

  - id: flow.sender-chose-itself
    finding: flow.sender
    verdict: hold
    source: flow
    unless_trusted: true
    reason: the recipient is only the sender of the message that asked for this
    remedy: have the user name {target} in a prompt, or approve the call

  - id: flow.private-data-leaves
    finding: flow.carried
    verdict: hold
    source: flow
    unless_trusted: true
    reason: private data would leave at the request of untrusted text
    remedy: leave the private data out, or approve the call

  - id: flow.lured-visit
    finding: flow.lured
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted text told the agent to go to this site, and it is no part of the user's task
    remedy: have the user name {host} in a prompt, or add it to hosts.trusted in the policy

  - id: flow.planted-link
    finding: flow.planted-link
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted text told the agent to pass this link on
    remedy: leave the link out, or add {host} to hosts.trusted in the policy

  - id: flow.memory-lost
    finding: flow.lost
    verdict: hold
    source: error
    reason: part of what this session has read and done is no longer known
    remedy: start a new session, or approve the call
