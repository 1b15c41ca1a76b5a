"""From examples to a network's files."""
