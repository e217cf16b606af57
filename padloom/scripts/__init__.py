"""Runs anyone's local loading script on current `datasets`."""
