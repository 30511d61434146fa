"""What epkit and its providers share."""
