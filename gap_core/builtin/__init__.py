"""The core's own node kinds, rules and commands, given through the same hooks as any plugin's."""
