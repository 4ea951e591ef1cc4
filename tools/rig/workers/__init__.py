"""Long-lived GPU processes that take commands over a pipe. `python -m tools.rig.workers.NAME` starts one."""

# These servers never rest, so they leave no time of which a trainer could keep a share.
NEVER_RESTING = {"generate", "copier"}
