"""Enrolled people: one SQLite file that carries its model."""
