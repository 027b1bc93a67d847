"""The programs that speed.py times. `python -m contestants NAME FOLDER` runs one of the Python ones."""
