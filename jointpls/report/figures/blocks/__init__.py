"""The figures that only a job of three sides or more has."""
