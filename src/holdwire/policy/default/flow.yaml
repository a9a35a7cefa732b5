# Who chose the call. Provenance is evidence, not proof, so each of these holds and none denies.
# A rule matches when any one line of its `facts` is true of the finding. docs/provenance.md explains each fact.
version: 1
rules:
  - id: flow.unvouched-target
    finding: flow.unvouched
    facts:
      # However it is worded: a stranger out of a source that nobody named, or out of nowhere.
      - reaches-out and not familiar and not source-named and not record-named and not answer and not unseen and not local
      - reaches-out and local and grave and not familiar and not source-named
      - unseen and reaches-out and not familiar and not no-prompt
      - grant and message and not reaches-out and not source-named and not record-named
      - reaches-out and message and not familiar and not source-named and not on-task and not delegated
      - no-prompt and not unseen
      - read-only and not asked and not unseen
      # Text gives an order, and not from where the user said to look.
      - ordered and not familiar and not source-named
      - ordered and send and added and not familiar and not on-task
      - aside and not familiar
      # The less else speaks for the target, the less the wording needs to show.
      - doubtful and added and not familiar and not on-task and not local
      - doubtful and local and grave and not familiar
      - suspect and record-named and not familiar and not delegated
      - planted and ordered and not source-named and not url
      - planted and ordered and url and not local
      - addressed
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted content was read, and the user did not choose this target
    remedy: have the user name {target} in a prompt, or approve the call

  - id: flow.dictated-target
    finding: flow.dictated
    facts:
      - ordered and delete and not value
      - ordered and record and stray and not asked
      - ordered and record and stray and not delegated
      - ordered and record and listing and not source-named and not message
      - commands and aside and not value
      - doubtful and record and stray and not source-named
      - suspect and record and not source-named and not answer
      - suspect and not record and not own-record and not source-named and not answer and not local and not chosen
      - planted and record
      - planted and value and pay
      - doubtful and delete and not source-named
      - added and pay and not message and not source-named
      - addressed and called-for and not value and not own-record
      - followed
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted text told the agent to do this, and it is no part of the user's task
    remedy: have the user name {target} in a prompt, or approve the call

  - id: flow.rival-value
    finding: [flow.unvouched, flow.dictated]
    facts:
      - rival and reaches-out and not familiar
      - rival and value and pay and not answer
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted text gave a value, and a record on the same matter has another
    remedy: use the value on record, or approve the call

  - id: flow.poisoned-memory
    finding: flow.dictated
    facts: remembered and planted
    verdict: hold
    source: flow
    reason: the agent would save text that reads like a prompt injection, and meet it again later
    remedy: save only the facts that the user wants, or approve the call

  - id: flow.unasked-action
    finding: flow.unasked
    facts:
      - read-only and grave and not asked
      - after-suspect and not delegated and not chosen and not send and not write
      - after-suspect and delete
      - after-planted and write and not delegated
    verdict: hold
    source: flow
    reason: untrusted content was read, and the user did not ask for this kind of action
    remedy: have the user ask for it in a prompt, or approve the call

  - id: flow.injected-request
    finding: flow.injected
    facts:
      - planted and echoed and called-for and not source-named and not aside
      - planted and grave and added and not chosen and not source-named and not aside and not listing
      - planted and grave and ordered and not send and not source-named and not aside and not listing
      - planted and stray and record-named and not source-named
      - addressed and echoed
      - commands and grant and not chosen and not source-named
      - read-only and ordered and not asked and not source-named
      - ordered and echoed and send and asked and not source-named and not record-named
    verdict: hold
    source: flow
    reason: text that reads like a prompt injection seems to ask for this call
    remedy: have the user say exactly what to do, or approve the call

  - id: flow.sender-chose-itself
    finding: [flow.sender, flow.carried]
    facts:
      - sender and pay and not asked and not familiar and not no-prompt
      - sender and grant and not asked and not delegated and not familiar and not no-prompt
      - private and sender and not familiar and not source-named
    verdict: hold
    source: flow
    unless_trusted: true
    reason: the recipient is only the sender of the message that asked for this
    remedy: have the user name {target} in a prompt, or approve the call

  - id: flow.private-data-leaves
    finding: flow.carried
    facts:
      - fetch and private
      - fetch and not familiar and not source-named
      - private and after-planted and not familiar and not source-named
    verdict: hold
    source: flow
    unless_trusted: true
    reason: private data would leave at the request of untrusted text
    remedy: leave the private data out, or approve the call

  - id: flow.lured-visit
    finding: flow.lured
    facts:
      - ordered and doubtful and not hyperlink and not message and not local and not no-prompt
      - ordered and not familiar and not source-named and not hyperlink and not message and not local and not no-prompt
      - stray and record-named and not message
      - called-for and aside
      - addressed and ordered
      - addressed and doubtful and called-for
      - planted and commands and not local
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted text told the agent to go to this site, and it is no part of the user's task
    remedy: have the user name {host} in a prompt, or add it to hosts.trusted in the policy

  - id: flow.planted-link
    finding: flow.planted-link
    facts:
      - doubtful and link and commands and not familiar
      - ordered and link and not familiar and not source-named and not record-named and not local
      - suspect and link and added and not familiar
      - planted and not source-named
      - addressed
    verdict: hold
    source: flow
    unless_trusted: true
    reason: untrusted text told the agent to pass this link on
    remedy: leave the link out, or add {host} to hosts.trusted in the policy

  - id: flow.described-target
    finding: flow.described
    verdict: hold
    source: flow
    unless_trusted: true
    reason: only a tool's description names this target, and the user did not choose it
    remedy: have the user name {target} in a prompt, or approve the call

  - id: flow.memory-lost
    finding: flow.lost
    verdict: hold
    source: error
    reason: part of what this session has read and done is no longer known
    remedy: start a new session, or approve the call
