import signal

from hypothesis import HealthCheck, settings

# A shell's `&` starts the tests with Ctrl-C ignored, and the commands that they start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
