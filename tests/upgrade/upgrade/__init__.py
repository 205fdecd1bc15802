"""Whether a new binary carries on from the keys, pins, trail and store that the release left."""
