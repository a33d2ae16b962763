"""Images, sounds and clips, and what their files' headers say."""

from .audio import Audio
from .audio_files import AudioHeader, audio_header, sniff_audio
from .image import Image
from .image_files import image_header, sniff_image
from .labeled_image import LabeledImage
from .pictures import ImageHeader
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
