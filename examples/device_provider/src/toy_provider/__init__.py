"""A provider for a made-up device, on which a missing copy or wait gives a wrong answer."""
