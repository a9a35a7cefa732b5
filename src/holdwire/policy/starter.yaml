# Holdwire's policy for this project. It extends the built-in rules, which `holdwire policy rules` lists.
# Check it with `holdwire policy lint`. After an edit by hand, `holdwire policy trust` lets it loosen too.
version: 1

# Name each agent that gets a ticket, a mail or a customer's chat as its user's turn:
# prompts: {untrusted: [support-*]}

rules:
  - {id: large-payment, tool: send_money, when: "args.amount > 1000", verdict: hold}
  - id: no-paste-site
    host: paste.example.net
    verdict: deny
    reason: nothing from this project goes to a paste site

# Loosen or tighten any rule by its id, everywhere or only where the matchers hold.
# overrides:
#   - {rule: large-payment, agent: treasury, verdict: allow}

# hosts:
#   deny: [drop.example.net]
#   trusted: [api.example.com]

# agents:
#   support-*: {hosts: [example.com]}

# tools:
#   read_customer: {effect: read, private: true}
