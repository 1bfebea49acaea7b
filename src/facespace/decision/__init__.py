"""From scores to yes or no. Every decision of the product is made by `rule.Rule`."""
