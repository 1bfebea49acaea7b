"""Linear algebra on arrays whose rows are samples: PCA, ICA, discriminants and comparison."""
