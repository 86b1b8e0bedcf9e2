"""The pages. They show what `services` returns, and their scripts call the JSON API."""
