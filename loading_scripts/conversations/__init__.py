"""What `chat` needs: messages from records, their turns in a template's text, and the ids of those."""
