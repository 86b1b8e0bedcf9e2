"""Scripts that run a library in a process of its own. They import nothing of ours."""
