"""The tables of docs/accuracy.md and docs/caller.md."""
