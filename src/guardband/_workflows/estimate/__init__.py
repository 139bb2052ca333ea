"""A true rate from a judge and a few human labels."""
