"""The caller's side: starting or reaching a server, and calling its tools."""
