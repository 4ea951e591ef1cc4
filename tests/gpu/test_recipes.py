"""The config of docs/recipes.md for a server beside a training job, as written, with PyTorch programs of those names."""

import json
import sys

from tools.bench.session import serve
from tools.rig.child import LOAD_SECONDS
from tools.rig.recipes import recipe
from tools.rig.rig import Gate
from tools.rig.stats import percentile

PROGRAMS = {"serve.py": ("servers", "encoder"), "train.py": ("trainers", "eager")}


def test_the_config_puts_a_server_ahead_of_a_trainer(rig, figure, tmp_path):
    config = tmp_path / "recipe.toml"
    config.write_text(recipe("A server beside a training job"))
    children = []
    for name, (module, model) in PROGRAMS.items():
        script = tmp_path / name
        script.write_text(f"import runpy\nrunpy.run_module('tools.rig.workers.{module}', run_name='__main__')\n")
        children.append(rig.start(name, [sys.executable, str(script)], Gate("recipe", flags=["--config", str(config)])))
        children[-1].send("load", names=[model])
    server, trainer = children
    for child in children:
        child.read(LOAD_SECONDS)

    alone = serve(server, {"name": "encoder", "samples": 60})
    beside = serve(server, {"name": "encoder", "samples": 100, "warm_up": 1.2}, trainer, name="eager")
    (gpu,) = json.loads(rig.cugate("recipe", "status", "--json"))["gpus"]
    shown = {process["name"]: process for process in gpu["processes"]}
    slowdown = percentile(beside["latencies_us"], 50) / percentile(alone["latencies_us"], 50)
    figure(f"p50 {slowdown:.2f}x of alone, with {beside['steps']:.0f} training steps")
    assert shown["serve.py"]["priority"] > 0 > shown["train.py"]["priority"]
    assert round(shown["train.py"]["memory_limit"] / gpu["memory_capacity"], 2) == 0.6
    # Equals give 2.
    assert slowdown < 1.3 and beside["steps"] > 5
