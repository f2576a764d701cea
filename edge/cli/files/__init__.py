"""The actions that read media files. They need FFmpeg, and so stay off a device."""
