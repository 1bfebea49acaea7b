"""Face recognition and authentication by Independent Component Analysis."""
