"""From a kernel description to readable C."""
