"""The picture of `top`, from a recording."""

import json
from xml.etree import ElementTree

from tools.bench.show.screen import to_svg


def test_the_picture_is_the_whole_frame_at_that_moment(world):
    frames = [(0, "old"), (1, "\r\x1b[K\x1b[32m<a&b>"), (1.01, "\x1b[0m\r\n▄▄ two"), (2, "\x1b[2Jlate")]
    lines = [{"version": 2, "width": 20, "height": 3}, *([time, "o", text] for time, text in frames)]
    cast = world.path / "top.cast"
    cast.write_text("\n".join(map(json.dumps, lines)))
    half_blocks, *_ = (shapes := ElementTree.fromstring(to_svg(cast, 1, world.shm))[1]).findall("{*}rect")
    first, second = shapes.findall("{*}text")
    assert (first.text, second.text) == ("<a&b>", "two")
    assert first.get("fill") != second.get("fill")
    assert (half_blocks.get("width"), half_blocks.get("height"), second.get("x")) == ("16", "8.5", "24")
