"""The path of a call, from `Guard` and `Session` to its record and the answer to its hold."""
