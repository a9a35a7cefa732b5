"""What agents and coding clients speak: their messages, hook events and results, for doors and adapters."""
