"""The `point-perception` command."""
