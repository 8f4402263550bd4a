"""One module for each command: its arguments and its function.

Modules that need torch or datasets are imported inside the functions, so that `--help` and argument errors do not wait
for them.
"""
