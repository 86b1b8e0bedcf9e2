"""What users send and get back, as Pydantic models. Routes, flags and docs derive from them."""
