"""How many labels a promise takes, by running the real procedure on an assumed population."""
