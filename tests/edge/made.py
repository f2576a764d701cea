"""Media that only ffmpeg's own command can make."""

import shutil

from helpers import need, output, seconds, stereo, write_media


def ffmpeg(*words, **options):
    need(shutil.which("ffmpeg"), "ffmpeg")
    return output("ffmpeg", "-v", "error", "-y", *words, input=b"", **options)


def speech_and_music(clip, folder):
    """Six seconds of each, in stereo."""
    return [
        write_media(folder / f"{start}.wav", stereo(seconds(clip, start, start + 6)))
        for start in (0, 8)
    ]
