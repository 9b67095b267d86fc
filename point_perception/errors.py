"""The errors that this package raises on purpose. Each message names the cause and, where there is one, the cure."""


class PointPerceptionError(Exception):
    """Base of every error below."""


class InputError(PointPerceptionError, ValueError):
    """A cloud, message, file or setting that cannot be used."""


class WeightsError(PointPerceptionError, ValueError):
    """A weight file that is missing, damaged, too new or made for another network."""


class DeviceError(PointPerceptionError, RuntimeError):
    """The device that was asked for is not there."""
