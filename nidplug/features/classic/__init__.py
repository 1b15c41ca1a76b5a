"""The NSL-KDD and UNSW-NB15 feature sets."""
