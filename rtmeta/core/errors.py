"""Every error that bad input causes."""


class Error(Exception):
    """The root of rtmeta's errors. Its message is one line that names the cause."""


class AudioError(Error, ValueError):
    """Audio that cannot be read or makes no sense."""


class ModelError(Error, ValueError):
    """A model file that is missing, damaged or too new."""


class OptionError(Error, ValueError):
    """An option outside its range."""


class AudioWarning(UserWarning):
    """A part of a file was left out, and the result is that of the rest."""
