"""Images, sounds and clips, and what their files' headers say."""

from .audio import Audio
from .codecs.audio_file import AudioHeader, audio_header, sniff_audio
from .codecs.image_file import image_header, sniff_image
from .codecs.pixels import ImageHeader
from .image import Image
from .labeled_image import LabeledImage
from .video import Video

__all__ = [
    "Audio",
    "AudioHeader",
    "Image",
    "ImageHeader",
    "LabeledImage",
    "Video",
    "audio_header",
    "image_header",
    "sniff_audio",
    "sniff_image",
]
