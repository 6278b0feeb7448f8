import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgeinfer.sources.images import encode_jpeg


def card(text="NO SIGNAL", size=(640, 480), height=0.17, ground="black"):
    """What a streamer serves when it has lost its camera."""
    image, font = Image.new("RGB", size, ground), ImageFont.load_default(round(height * size[1]))
    ImageDraw.Draw(image).text((size[0] / 2, size[1] / 2), text, "white", font, "mm")
    return encode_jpeg(np.asarray(image))
