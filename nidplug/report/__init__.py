"""Alerts for people to read."""
