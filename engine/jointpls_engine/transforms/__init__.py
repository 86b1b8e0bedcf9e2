"""What is done to a block before it is fitted."""
