"""The recipe of names.npz: the table of names and ranges, and the model of generated names."""
