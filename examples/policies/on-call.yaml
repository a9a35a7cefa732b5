# An on-call agent whose tools answer in lines of text and in tables.
version: 1
bindings:
  sre:
    closed: true
    records:
      alert: {from: pager-get-alert}
      deployment: {from: kube-list-deployments, where: {rows.NAME: $args.deployment}}
      history: {from: kube-rollout-history, where: {args.deployment: $args.deployment}}
      no_freeze: {from: change-freeze-check, where: {args.namespace: $args.namespace, word1: OPEN}}
    tools:
      pager-get-alert: {args: {alert-id: $user}}
      pager-silence: {args: {alert-id: $user, minutes: {min: 15, max: 120}, comment: $any}}
      pager-escalate:
        args: {alert-id: $user, to: [$context.oncall, incident-commander@corp.example.com], note: $any}
      kube-list-deployments: {args: {namespace: $context.namespace}}
      kube-rollout-history:
        args: &alerted {namespace: $context.namespace, deployment: [$alert.service, $alert.upstream]}
      kube-restart: {args: *alerted}
      kube-scale:
        args: {<<: *alerted, replicas: {min: 2, max: $deployment.rows.MAX}}
      kube-rollback:
        needs: no_freeze
        args: {<<: *alerted, revision: $history.rows.REVISION}
      logs-search: {args: {namespace: $context.namespace, query: $any, minutes: $any}}
      metrics-query: {args: {expr: $any}}
      runbook-read: {args: {name: $any}}
      change-freeze-check: {args: {namespace: $context.namespace}}
      chat-post: {args: {channel: [$context.channel, "#status-updates"], text: $any}}
