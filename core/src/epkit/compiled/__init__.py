"""Compiled partitions that outlive a session: in the cache, and in EPContext models."""
