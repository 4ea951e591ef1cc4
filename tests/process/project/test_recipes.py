"""The configs of docs/recipes.md do what the page says, and so does Slurm's prolog. tests/cluster/ has the real Slurm."""

import json

import pytest
from harness import BUILD, ROOT, GiB, MiB, until
from lab import Lab

from tools.rig.recipes import recipe


def status(world, puppet):
    [gpu] = json.loads(world.cugate("status", "--json").stdout)["gpus"]
    return next((process for process in gpu["processes"] if process["pid"] == puppet.pid), {})


def size_seen(puppet):
    return puppet("cu.context(); cu.mem_info()[1]")


def whole_pages(share):
    return int(share * 8 * GiB) // (2 * MiB) * 2 * MiB


def test_a_server_beside_a_training_job(world):
    world.config(recipe("A server beside a training job"))
    server, go = world.start(), world.word()  # A puppet's own script is named serve.py.
    trainer = world.start(script="train.py", args=["--out", "observe.py.log"])
    assert [size_seen(server), size_seen(trainer)] == [8 * GiB, whole_pages(0.6)]
    server(f"cu.await_({go})")
    trainer.begin("while True: cu.spin(100); cu.sync()")
    until(lambda: status(world, trainer)["behind_slot"] == status(world, server)["slot"])


def test_notebooks(world):
    world.config(recipe("Notebooks").replace('"1m"', '"1s"'))
    world.env["CUGATE_SIM_MEMORY"] = str(64 * MiB)
    notebook, job = world.start(script="ipykernel_launcher"), world.start()
    notebook("cu.context(); p = cu.alloc(40 * MiB); cu.write(p, b'kept')")
    until(lambda: job("cu.context(); cu.result(cu.alloc, 40 * MiB)") == 0)
    assert status(world, notebook)["spilled"]
    assert (notebook("cu.read(p, 4)"), status(world, notebook)["priority"]) == (b"kept", 50)
    assert status(world, job)["spilled"]


def test_a_sweep(world):
    world.config(recipe("A sweep"))
    world.env |= {"CUGATE_SIM_MEMORY": str(40 * GiB), "CUGATE_PROFILE": "trial"}
    first, second, third = (world.start() for _ in range(3))
    for trial in (first, second):
        trial("cu.context(); cu.alloc(18 * GiB)")
    queued = third.begin("cu.context(); cu.alloc(18 * GiB)")
    until(lambda: status(world, third).get("state") == "queued")
    first.exit(0)
    assert queued.result()


def test_two_models_that_fit(world):
    world.config(recipe("Two models on one card"))
    chat, embed = (world.start(CUGATE_PROFILE=name) for name in ("chat", "embed"))
    assert [size_seen(chat), size_seen(embed)] == [whole_pages(0.7), 2 * GiB]
    assert [status(world, model)["weight"] for model in (chat, embed)] == [3, 1]


def test_two_models_that_swap(world):
    world.config(recipe("Two models on one card", 1))
    models = [world.start(CUGATE_SIM_MEMORY=64 * MiB) for _ in range(2)]
    for model in models:
        model(f"cu.context(); p = cu.alloc(48 * MiB); cu.write(p, b'{model.pid:8}')")
    assert [int(model("cu.read(p, 8)")) for model in models] == [model.pid for model in models]


def test_an_llm_service_and_another_users_image_generator(world):
    lab = Lab(world)
    lab.site(recipe("An LLM server and an image generator"))
    world.env["CUGATE_SIM_MEMORY"] = str(64 * MiB)
    server = lab.start("svc", script="ollama")
    generator = lab.start("alice", script="main.py", CUGATE_SPILL="1")
    for program in (generator, server):
        assert program("cu.spin(10, s); cu.sync(); cu.mem_info()[0]") == 64 * MiB
        program(f"p = cu.alloc(48 * MiB); cu.write(p, b'{program.pid:8}')")
    assert [int(program("cu.read(p, 8)")) for program in (generator, server)] == [generator.pid, server.pid]


def test_a_query_engine(world):
    world.config(recipe("A query engine"))
    first, second = (world.start(CUGATE_PROFILE="engine") for _ in range(2))
    first("cu.context(); cu.alloc(4 * GiB); cu.spin(1, name='nccl_spin'); cu.spin(1); cu.sync()")
    assert second("cu.context(); [cu.result(cu.alloc, size * GiB) for size in (3, 1)]") == [2, 0]
    exchange, scan = world.journal()
    assert exchange.priority < scan.priority


@pytest.mark.parametrize(
    ("job", "priority", "limit"),
    [
        ({"SLURM_JOB_QOS": "interactive", "SLURM_SHARDS_ON_NODE": 1}, "high", "12.50%"),
        ({"SLURM_JOB_PARTITION": "scavenger", "SLURM_SHARDS_ON_NODE": 8}, "low", None),
        ({"SLURM_SHARDS_ON_NODE": "1+1", "CUGATE_PRIORITY": "high"}, "normal", None),
        ({"SLURM_SHARDS_ON_NODE": 4, "CUGATE_PROFILE": "absent", "CUGATE_CONFIG": "absent"}, "normal", "50.00%"),
    ],
)
def test_slurms_prolog(world, job, priority, limit):
    prolog = (ROOT / "examples/slurm/task-prolog").read_text().replace("/opt/cugate", str(BUILD))
    assert world.run("sh", "-c", prolog, SLURM_JOB_ID=7, **job).stdout == ""
    lines = world.run("sh", "-c", prolog, SLURM_JOB_ID=7, CUDA_VISIBLE_DEVICES=0, **job).stdout.splitlines()
    assert {line.split()[0] for line in lines} <= {"export", "unset", "print"}
    exported = dict(line.removeprefix("export ").split("=", 1) for line in lines if line.startswith("export "))
    names = ("CUGATE_GROUP", "CUGATE_PRIORITY", "CUGATE_MEMORY_LIMIT")
    assert [exported.get(name) for name in names] == ["job-7", priority, limit]
