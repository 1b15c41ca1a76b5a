"""Gives flows their labels."""
