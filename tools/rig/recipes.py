"""The configs of docs/recipes.md, as a reader would copy them."""

import re

from tools.rig.rig import ROOT


def recipe(title: str, index: int = 0) -> str:
    section = (ROOT / "docs/recipes.md").read_text().split(f"## {title}\n")[1]
    return str(re.findall(r"```toml\n(.*?)```", section, re.DOTALL)[index])
