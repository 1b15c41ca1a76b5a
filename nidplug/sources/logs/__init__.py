"""The forms of logs, and their readers."""
