"""Training the beacon model: its examples, real and simulated, and its recipe."""
