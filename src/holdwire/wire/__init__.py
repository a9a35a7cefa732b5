"""HTTP plumbing that the doors share: server-sent events, a loopback server and an upstream client."""
