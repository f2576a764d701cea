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
# By the count of channels. Any other count takes the start of the order for eight.
_USUAL_ORDERS = {
    "WAV": {
        4: "FL FR BL BR",
        5: "FL FR FC BL BR",
        7: "FL FR FC LFE BC SL SR",
        8: "FL FR FC LFE BL BR SL SR",
    },
    "ALSA": {3: "FL FR LFE", 8: "FL FR RL RR FC LFE SL SR"},
}
# The order of channels in FFmpeg, and of the bits in a WAV file's channel mask.
MASK_ORDER = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR".split()


def unstated_layout(channels: int, with_centre: bool = True) -> str:
    """For audio that gives only a count, such as a recorder's inputs: none is taken for an LFE.

    The third is weighed as a centre, as it most often is one. An equaliser must not lift it.
    """
    third = "FC" if with_centre and channels != 4 else "SL"
    return ",".join(["FL", "FR", third, *["SL"] * channels][:channels])


def layout_names(layout: str | Sequence[str], channels: int) -> list[str]:
    """A name for each channel."""
    words = (
        layout.replace(",", " ").replace("+", " ").split() if isinstance(layout, str) else layout
    )
    names = [word.upper() for word in words]
    if names in (["WAV"], ["ALSA"]):
        usual = _USUAL_ORDERS[names[0]]
        return [*usual.get(channels, usual[8]).split(), *["SL"] * channels][:channels]
    for name in names:
        if name not in ROLES:
            raise unknown_name("layout or channel", name, ["wav", "alsa", *ROLES])
    if len(names) != channels:
        raise EdgeError(f"the layout names {len(names)} channels, but there are {channels}")
    return names


def channel_roles(layout: str | Sequence[str], channels: int) -> bytes:
    return bytes(ROLES[name] for name in layout_names(layout, channels))
