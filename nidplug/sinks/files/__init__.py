"""Outputs on this machine."""
