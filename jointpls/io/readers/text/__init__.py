"""From bytes to lines, cells and the table among them."""
