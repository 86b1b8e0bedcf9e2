"""What is shown of a finished job, drawn from its stored results."""
