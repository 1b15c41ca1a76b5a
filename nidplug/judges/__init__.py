"""Each judge looks at flows in its own way, and speaks in findings."""
