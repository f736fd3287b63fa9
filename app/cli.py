"""The ``prunescope`` command: its arguments, and how it ends.

Each command is imported only when it is chosen, so that help and usage errors come at once.
"""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from prunescope.engine.defaults import DEFAULT_MODEL, MAX_NEW_TOKENS
from prunescope.errors import OUT_OF_MEMORY, InputError, out_of_memory, unknown
from prunescope.version import __version__

_COMMANDS = {
    "serve": "serve the page (the default command)",
    "run": "answer one question about one input",
    "methods": "list the methods and their knobs",
    "check": "check a checkpoint against the stock model, and its token layout",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    # The readers warn of every flaw in a file. What matters among them becomes a note or an error.
    warnings.filterwarnings("ignore", module=r"(PIL|pydicom|nibabel)\b")
    try:
        options = _parser().parse_args(_tidied(sys.argv[1:] if arguments is None else arguments))
        for plugin in options.plugin:
            import_module("prunescope.methods").load_plugin(plugin)
        status = import_module(f"prunescope.app.{options.command}_command").execute(options)
        sys.stdout.flush()
        return status or 0
    except InputError as error:
        print(f"prunescope: {error}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not out_of_memory(error):
            raise
        print(f"prunescope: {OUT_OF_MEMORY}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _tidied(arguments: Sequence[str]) -> list[str]:
    words = list(arguments)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "serve")
    if not words[0].startswith("-") and words[0] not in _COMMANDS:
        raise unknown("command", words[0], _COMMANDS)
    # argparse would take the value in `--window -160,240` for a flag.
    for index in reversed(range(1, len(words))):
        if re.match(r"-\d", words[index]) and re.fullmatch(r"--[a-z-]+", words[index - 1]):
            words[index - 1 : index + 1] = [f"{words[index - 1]}={words[index]}"]
    return words


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="prunescope", description="A microscope for visual-token pruning.")
    parser.add_argument("--version", action="version", version=f"prunescope {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _COMMANDS.items()
    }
    _add_serve_arguments(commands["serve"])
    _add_run_arguments(commands["run"])
    commands["methods"].add_argument("--json", action="store_true", help="print a JSON list")
    for name, command in commands.items():
        _add_model_arguments(command, several=name == "serve")
    return parser


def _add_model_arguments(command: argparse.ArgumentParser, *, several: bool) -> None:
    add = command.add_argument_group("model").add_argument
    add(
        "--model",
        action="append" if several else "store",
        metavar="ID_OR_FOLDER",
        help=f"default: $PRUNESCOPE_MODEL, or {DEFAULT_MODEL}"
        + ("; repeat it to offer several" if several else ""),
    )
    add("--device", help="cpu, cuda, cuda:1, mps ... (default: the best that there is)")
    add("--dtype", help="float32, bfloat16 or float16 (default: to suit the device)")
    command.add_argument(
        "--plugin", action="append", default=[], metavar="FILE.py", help="add the methods in a file"
    )


def _add_serve_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("--host", default="127.0.0.1", help="default: this machine only")
    command.add_argument("--port", type=int, help="default: the first free one from 7860")
    command.add_argument(
        "--auth",
        action="append",
        metavar="USER:PASSWORD",
        help="ask for a login; repeat it for several users (default: $PRUNESCOPE_AUTH)",
    )


def _add_run_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("media", nargs="*", metavar="MEDIA", help="a picture, clip or scan; or a DICOM series")
    add("-q", "--question", metavar="TEXT")
    add("--method", metavar="NAME", help="default: dive if a budget is given, otherwise none")
    add("--budget", help="a share such as 20%% (the default), or a count such as 64")
    add("--encoder", metavar="SPEC", help="mpm, mpm:2,5, tome:40, skip:4,9, or mpm+skip:9")
    add("--set", action="append", default=[], metavar="KNOB=VALUE", help="set a method's knob")
    add("--positions", help="keep the survivors' position ids (the default), or compact them")
    add("--series", type=int, metavar="N", help="which DICOM series (default: the longest)")
    add("--frames", type=int, metavar="N", help="frames or slices (default: 12; 32 on a GPU)")
    add("--frame-range", metavar="FIRST-LAST", help="sample only these, counted from 0")
    add(
        "--tiles",
        type=int,
        metavar="N",
        help="along a picture's longer side (default: the model's)",
    )
    add("--window", help="wide, soft-tissue, lung, bone, brain, or LOW,HIGH in HU")
    add("--mask", action="append", metavar="FILE", help="a mask or label map to measure against")
    add("--max-new-tokens", type=int, metavar="N", help=f"default: {MAX_NEW_TOKENS}")
    add("--replay", type=Path, metavar="FILE", help="repeat a saved run; other flags override it")
    add("--json", action="store_true", help="print the whole record, not just the answer")
    add("--out", type=Path, metavar="DIR", help="write the record and overlay pictures here")
