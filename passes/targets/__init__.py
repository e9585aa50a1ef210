"""The schedules and workarounds of single backends. `driver/targets.py` says who runs which."""
