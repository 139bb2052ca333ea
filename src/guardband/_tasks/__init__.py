"""One folder for each kind of model. `_core/registry.py` lists them."""
