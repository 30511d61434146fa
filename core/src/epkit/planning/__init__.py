"""From a simplified graph to compiled partitions, and the record of what went where."""
