"""Stages backed by local folders, and loading from them."""
