"""Labels: what they mean, the doubts about them, and the one mapping that stores them in all splits."""
