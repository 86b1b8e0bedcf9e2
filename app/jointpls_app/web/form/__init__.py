"""The form for a job: its fields, derived from `JobSpec`, and their words."""
