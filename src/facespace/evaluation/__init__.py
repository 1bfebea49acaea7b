"""Run methods over the splits of a protocol, alone or as a sweep."""
