"""The replication of each paper: experiments, claims, published figures and synthetic data."""
