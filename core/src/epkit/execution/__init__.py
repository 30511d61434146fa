"""Running compiled partitions. Nothing is planned here that could have been earlier."""
