"""A gallery's rows and transactions, in a file or in PostgreSQL. Nothing here looks at a face."""
