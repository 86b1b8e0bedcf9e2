"""How well samples and cells agree with the rest of their block."""
