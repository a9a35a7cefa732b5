"""What a model does for the operator: it reviews alerts, writes reports and drafts rules."""
