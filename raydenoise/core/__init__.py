"""Contracts, plain records, and the plumbing that every layer shares."""
