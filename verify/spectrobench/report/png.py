"""A failure's picture as an image."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spectrobench.results.check import ERROR_RANGE, LEVELS, Picture

WIDTH, HEIGHT, MARGIN, LINE = 288, 192, 12, 20
# From dark to light, so that it reads without its colours too.
SHADES = ((10, 10, 50), (40, 90, 140), (40, 165, 130), (190, 220, 60), (255, 255, 220))
NOT_FINITE = (255, 0, 200)


def render(picture: Picture) -> bytes:
    cells = np.frombuffer(base64.b64decode(picture.cells), np.uint8).reshape(3, *picture.shape)
    shades = [np.interp(np.linspace(0, 1, LEVELS), np.linspace(0, 1, len(SHADES)), each) for each in zip(*SHADES)]
    palette = np.vstack([np.transpose(shades), NOT_FINITE]).astype(np.uint8)
    image = Image.new("RGB", (3 * WIDTH + 4 * MARGIN, HEIGHT + 3 * LINE + 2 * MARGIN), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    pen.text((MARGIN, MARGIN / 2), picture.title, "black", font)
    error = f"error, down to {ERROR_RANGE} dB below {picture.largest_error}"
    for index, caption in enumerate((f"expected, {picture.scale}", "found, on the same scale", error)):
        left, panel = MARGIN + index * (WIDTH + MARGIN), Image.fromarray(palette[cells[index, ::-1]])
        pen.text((left, MARGIN + LINE), caption, "black", font)
        image.paste(panel.resize((WIDTH, HEIGHT), Image.Resampling.NEAREST), (left, MARGIN + 2 * LINE))
    key = "Across: {}. Upwards: {}. Lighter is larger.".format(*picture.axes)
    key += " Pink is missing or not finite." if (cells == LEVELS).any() else ""
    pen.text((MARGIN, 1.5 * MARGIN + 2 * LINE + HEIGHT), key, "black", font)
    image.quantize().save(file := io.BytesIO(), "PNG", optimize=True)
    return file.getvalue()


def data_url(picture: Picture) -> str:
    return "data:image/png;base64," + base64.b64encode(render(picture)).decode()
