"""Channel layouts → each channel's role in the downmix."""

from __future__ import annotations

from edge.errors import EdgeError, unknown_name
from edge.native import abi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# FFmpeg's names, and ALSA's for the rear.
_NAMES = {
    abi.LEFT: "FL DL BIL",
    abi.RIGHT: "FR DR BIR",
    abi.CENTRE: "FC MONO",
    abi.LFE: "LFE LFE2",
    abi.SURROUND: "BL BR BC RL RR RC SL SR FLC FRC WL WR SDL SDR SSL SSR "
    "TC TFL TFC TFR TBL TBC TBR TSL TSR TTL TTR BFC BFL BFR",
}
ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_ALSA_ORDER = ("FL", "FR", "RL", "RR", "FC", "LFE")


def channel_roles(layout: str | Sequence[str], channels: int) -> bytes | None:
    """None stands for WAV order, which the kernels know."""
    if isinstance(layout, str):
        names = layout.upper().replace(",", " ").replace("+", " ").split()
    else:
        names = [name.upper() for name in layout]
    if names == ["WAV"]:
        return None
    if names == ["ALSA"]:
        if channels == 3:
            return bytes((abi.LEFT, abi.RIGHT, abi.LFE))  # ALSA's only three-channel device is 2.1
        names = [*_ALSA_ORDER, *["SL"] * channels][:channels]
    for name in names:
        if name not in ROLES:
            raise unknown_name("layout or channel", name, ["wav", "alsa", *ROLES])
    if len(names) != channels:
        raise EdgeError(f"the layout names {len(names)} channels, but there are {channels}")
    return bytes(ROLES[name] for name in names)
