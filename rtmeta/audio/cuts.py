"""Bytes come in pieces that may cut a sample, or a frame of several channels' samples."""


class WholeFrames:
    """Call it with each piece. It holds the start of a cut frame back until the rest has come."""

    def __init__(self, frame_bytes: int) -> None:
        self._frame_bytes, self._cut_frame = frame_bytes, b""

    def __call__(self, piece: bytes) -> bytes:
        data = self._cut_frame + piece
        end = len(data) - len(data) % self._frame_bytes
        self._cut_frame = data[end:]
        return data[:end]

    @property
    def held_bytes(self) -> int:
        return len(self._cut_frame)
