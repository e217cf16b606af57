"""The tasks of the formats: which model is trained, how it is measured, and what its answers are."""
