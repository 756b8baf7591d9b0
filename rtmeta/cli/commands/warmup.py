"""`rtmeta warmup`: pay for the compiler ahead of time."""


def command() -> None:
    """Compile now what calls and recordings would compile on first use, as when building a container image."""
    from rtmeta import Engine
    from rtmeta.bundled import BUNDLED_MODELS
    from rtmeta.telephony.encoding_check import EncodingCheck
    from rtmeta.warmup import warm_up, warm_up_recordings

    for engine in map(Engine, BUNDLED_MODELS):
        warm_up(engine)
        warm_up_recordings(engine)
    EncodingCheck.warm_up()
