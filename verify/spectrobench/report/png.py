"""A failure's picture as a PNG image of three panels: what was expected, what was found, and the error."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spectrobench.results.check import ERROR_RANGE, LEVELS, Picture

# In pixels.
PANEL_WIDTH = 288
PANEL_HEIGHT = 192
MARGIN = 12
LINE_HEIGHT = 20
# These go from dark to light, so that the image can be read without its colours too.
SHADES = ((10, 10, 50), (40, 90, 140), (40, 165, 130), (190, 220, 60), (255, 255, 220))
NOT_FINITE = (255, 0, 200)


def render(picture: Picture) -> bytes:
    panels = np.frombuffer(base64.b64decode(picture.cells), np.uint8).reshape(3, *picture.shape)
    captions = (
        f"expected, {picture.scale}",
        "found, on the same scale",
        f"error, down to {ERROR_RANGE} dB below {picture.largest_error}",
    )
    image = Image.new("RGB", (3 * PANEL_WIDTH + 4 * MARGIN, PANEL_HEIGHT + 3 * LINE_HEIGHT + 2 * MARGIN), "white")
    pen = ImageDraw.Draw(image)
    font = ImageFont.load_default(13)
    pen.text((MARGIN, MARGIN / 2), picture.title, "black", font)
    for index, (levels, caption) in enumerate(zip(panels, captions)):
        left = MARGIN + index * (PANEL_WIDTH + MARGIN)
        pen.text((left, MARGIN + LINE_HEIGHT), caption, "black", font)
        image.paste(_panel(levels), (left, MARGIN + 2 * LINE_HEIGHT))
    across, upwards = picture.axes
    legend = f"Across: {across}. Upwards: {upwards}. Lighter is larger."
    if (panels == LEVELS).any():
        legend += " Pink is missing or not finite."
    pen.text((MARGIN, 1.5 * MARGIN + 2 * LINE_HEIGHT + PANEL_HEIGHT), legend, "black", font)
    file = io.BytesIO()
    image.quantize().save(file, "PNG", optimize=True)
    return file.getvalue()


def _panel(levels: np.ndarray) -> Image.Image:
    """Colour one panel. Its first row is drawn at the bottom."""
    positions = np.linspace(0, 1, len(SHADES))
    channels = [np.interp(np.linspace(0, 1, LEVELS), positions, channel) for channel in zip(*SHADES)]
    palette = np.vstack([np.transpose(channels), NOT_FINITE]).astype(np.uint8)
    return Image.fromarray(palette[levels[::-1]]).resize((PANEL_WIDTH, PANEL_HEIGHT), Image.Resampling.NEAREST)


def data_url(picture: Picture) -> str:
    return "data:image/png;base64," + base64.b64encode(render(picture)).decode()
