"""The benchmark. It uses cugate from outside, as a user does."""
