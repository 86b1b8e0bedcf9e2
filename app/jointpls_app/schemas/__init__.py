"""What the API answers with, as Pydantic models."""
