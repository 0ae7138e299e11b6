"""The figures of the SpokeN-100 paper for any set, and what to fix in it."""
