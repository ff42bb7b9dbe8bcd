"""Generates queries, compares their answers with PostgreSQL's, and shrinks those that fail."""
