"""Scripts that run a library in a process of its own, and print what it read.

A small file can make these libraries crash, or ask for any amount of memory, and they print the
user's data when they complain. The scripts import nothing of ours, to start quickly.
"""
