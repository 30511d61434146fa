"""What compiling gives: plain data, which needs no device and can be stored."""
