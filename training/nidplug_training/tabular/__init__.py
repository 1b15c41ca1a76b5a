"""Training on the rows of a public data set."""
