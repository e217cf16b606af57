"""What `articles` needs: topic partitions, and the rows of an article."""
