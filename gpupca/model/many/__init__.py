"""The result of many fits at once."""
