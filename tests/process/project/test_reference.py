"""The manual against the program. A unit test already holds the reference's keys and defaults to the parser's table."""

import json
import re

import pytest
from harness import ROOT

REFERENCE = (ROOT / "docs/configuration.md").read_text()
UNITS = {"us": 1, "ms": 10**3, "s": 10**6, "h": 3600 * 10**6, "d": 86400 * 10**6}


def rows(page, heading):
    """The cells of the first table under a heading."""
    table = re.search(r"(?:^\|.*\n)+", page.split(f"# {heading}\n")[1], re.MULTILINE)[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def code(text):
    return re.findall(r"`([^`]+)`", text)


def keys():
    for table in re.findall(r"^### `\[(\w+)\]`", REFERENCE, re.MULTILINE):
        for name, _, takes, _ in rows(REFERENCE, f"`[{table}]`"):
            yield f"{table}.{name.strip('`')}", takes


def accepts(world, key, value):
    world.config(f"{key} = {value}")
    done = world.cugate("config", "check")
    assert done.returncode in (0, 2)
    return done.returncode == 0


def step(bound, by):
    """A value 1% past a bound, or one whole number past it."""
    number, unit = re.fullmatch(r"(-?[\d.]+)([a-z]*)", bound).groups()
    if unit:
        return f'"{int(number) * UNITS[unit] * (100 + by) // 100}us"'
    return float(number) * (100 + by) / 100 if "." in number else int(number) + by


def test_each_range_is_the_parsers(world):
    ranges = {key: found.groups() for key, takes in keys() if (found := re.search(r"(-?\d[\w.]*) to (\d\w*)", takes))}
    assert len(ranges) >= 11
    for key, (least, most) in ranges.items():
        values = [step(least, -1), json.dumps(least), json.dumps(most), step(most, 1)]
        assert [accepts(world, key, value) for value in values] == [False, True, True, False], (key, values)


def test_each_word_and_example_of_a_key_is_taken(world):
    listed = [(key, word) for key, takes in keys() for word in code(takes)]
    assert len(listed) >= 16
    for key, word in listed:
        value = word if word.startswith("[") else json.dumps([word] if key.endswith("evict") else word)
        assert accepts(world, key, value), (key, value)
    for word, number in re.findall(r"`(\w+)` \((-?\d+)\)", dict(keys())["defaults.priority"]):
        assert f'priority = "{word}"' in world.cugate("config", "show", f"--priority={number}").stdout


def test_each_type_takes_its_examples_and_no_other_types(world):
    examples = {kind: code(listed) for kind, listed, _ in rows(REFERENCE, "Values")}
    examples["amount"] = examples.pop("size") + examples["percentage"]
    typed = [(key, takes.split(",")[0]) for key, takes in keys() if takes.split(",")[0] in examples]
    assert {kind for _, kind in typed} == set(examples) - {"duration"}
    for key, kind in typed:
        assert all(accepts(world, key, value) for value in examples[kind]), key
        assert kind == "path" or not accepts(world, key, '"~/logs"'), key
    assert all(accepts(world, "defaults.linger", v) or accepts(world, "log.keep", v) for v in examples["duration"])


def test_the_variables_and_flags_are_the_programs(world):
    folders = ("config", "shim", "tools/cugate")
    source = "".join(file.read_text() for folder in folders for file in (ROOT / folder).rglob("*.[ch]pp"))
    section = REFERENCE.split("## Environment\n")[1]
    assert set(re.findall(r'"(CUGATE_[A-Z_]*[A-Z])"', source)) == set(re.findall(r"`(CUGATE_\w+)`", section))
    world.config('[[profile]]\nname = "50"')
    values = {"--config": world.config_path, "--profile": 50, "--priority": 50, "--weight": 50}
    flags = {code(flag)[0]: code(name)[0] for name, flag, _ in rows(REFERENCE, "Environment") if flag}
    for switch in ("--spill", "--queue"):
        assert f"export {flags.pop(switch)}=true\n" in world.cugate("env", switch).stdout
    assert set(flags) == set(re.findall(r"(--[\w-]+) [A-Z]{4}", world.cugate("run", "--help").stdout))
    for flag, name in flags.items():
        assert f"export {name}={values.get(flag, '50%')}\n" in world.cugate("env", flag, values.get(flag, "50%")).stdout


def test_the_sample_error_is_the_real_one(world):
    path = world.config('[gate]\n\nquantun = "1s"')
    assert world.cugate("config", "check").stderr.replace(str(path), "/etc/cugate/config.toml") in REFERENCE


def test_every_config_in_the_manual_and_the_examples_loads(world):
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    blocks = [block for page in pages for block in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)]
    files = [file.read_text() for file in (ROOT / "examples").rglob("*.toml")]
    assert blocks and files
    for text in blocks + files + [file.read_text() for file in (ROOT / "config/examples").iterdir()]:
        done = world.cugate("config", "check", "--site", world.config(text))
        warnings = [line for line in done.stdout.splitlines() if "warning" in line and "there is no" not in line]
        assert (done.stderr, warnings) == ("", []), text


@pytest.mark.parametrize("page", ["clusters", "configuration", "recipes", "troubleshooting"])
def test_the_commands_on_a_page_have_the_flags_that_it_gives_them(world, page):
    used = re.findall(
        r"cugate (\w+(?: show)?) ((?:--\w[^`#|\n]*?))(?: -- |[`#|\n])", (ROOT / f"docs/{page}.md").read_text()
    )
    assert used
    for command, words in used:
        known = re.findall(r"--[\w-]+", world.cugate(*command.split(), "--help").stdout)
        assert set(re.findall(r"--[\w-]+", words)) <= set(known), (command, words)


def test_the_messages_that_troubleshooting_explains_exist():
    source = "".join(file.read_text() for folder in ("config", "shim") for file in (ROOT / folder).rglob("*.[ch]pp"))
    messages = [code(row[0])[0] for row in rows((ROOT / "docs/troubleshooting.md").read_text(), "Messages")]
    assert messages
    assert [message for message in messages if message not in source] == []
