"""The two-way protocol with Zeek."""
