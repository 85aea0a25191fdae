"""The fault suite and the soak. See docs/faults.md."""
