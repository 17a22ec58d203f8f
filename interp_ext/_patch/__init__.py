"""How `patch()` works. Its public functions are in patching.py."""
