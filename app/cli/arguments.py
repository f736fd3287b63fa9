"""Every command's arguments. Quick to import."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from prunescope.assets import PLAIN_QUESTION
from prunescope.core import defaults
from prunescope.core.errors import InputError
from prunescope.core.version import __version__

COMMANDS = {
    "serve": "serve the page (the default command)",
    "run": "answer one question about one input",
    "compare": "run several methods on one input, beside the unpruned model",
    "api": "serve a recipe at an OpenAI-compatible endpoint",
    "methods": "list the methods and their knobs",
    "eval": "sweep methods and budgets over files of questions",
    "tune": "search for the fastest recipe that stays within a loss on your questions",
    "lesions": "count how often each method keeps real lesions, or nodules that it plants",
    "routes": "search for where the encoder can skip blocks, merge patches or lower precision",
    "skip": "train or ask our small re-creation of SKIP, which answers from passages",
    "bench": "time a recipe, the unpruned run and the Fast preset against stock transformers",
    "check": "test that a checkpoint runs here as it does in stock transformers",
}
_MODULES = dict.fromkeys(("eval", "tune", "lesions", "routes"), "studies")
_MODULES |= dict.fromkeys(("bench", "check"), "diagnostics")
_MODULES |= dict.fromkeys(("skip_train", "skip_ask"), "skip")
_SKIP_COMMANDS = {
    "train": "train the learned parts of the SKIP re-creation for a model",
    "ask": "answer a question from passages, with the SKIP re-creation",
}
_SWITCHES = {
    "--no-qvs": "keep every visual token",
    "--regions": "add a query for each of three regions of the picture",
    "--no-regions": "one query for the whole picture, which is the default",
    "--no-sparse-attention": "every passage that is found is read, and attends to every region",
    "--no-controller": "fixed budgets: 20%% of the visual tokens and 4 passages",
    "--no-fast-path": "write no draft, and always retrieve",
    "--no-retrieval": "no passages",
    "--focus": "encode only the 30%% of the picture that the method focus chooses",
}
_PASSAGES_HELP = "JSON Lines, CSV, or a folder of text and Markdown"
_MEDIA_HELP = "a picture, document, clip or scan, or its files or folder"
_QUESTION_HELP = "default: the model's own prompt, a page's transcription, or what is shown"
_RECIPE_HELP = "start from a saved recipe, which other flags override"
_FRAMES_HELP = "frames or slices to sample (default: 12, or 32 on a GPU, if they fit the model)"
_RAY_HELP = "spread the work over a Ray cluster; `local` starts one"
_HOST_HELP = "the address to listen on (default: this machine only)"
_FAST_HELP = "fill in the method, budget and encoder from the Fast preset"
_TILES_HELP = "tiles along a picture's longer side"
_LENGTH_HELP = (
    f"the longest answer (default: {defaults.MAX_NEW_TOKENS}, "
    f"or {defaults.PAGE_TOKENS} for a transcription)"
)
_COUNTS_HELP = "whether a budget is for the last layer (the default) or the mean over all layers"
_POSITIONS_HELP = "whether kept tokens keep their position ids (the default) or are renumbered"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="prunescope", description="A microscope for visual-token pruning.")
    parser.add_argument("--version", action="version", version=f"prunescope {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands: dict[str, argparse.ArgumentParser] = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in COMMANDS.items()
    }
    _add_serve_arguments(commands["serve"])
    _add_run_arguments(commands["run"])
    _add_compare_arguments(commands["compare"])
    _add_api_arguments(commands["api"])
    _add_bench_arguments(commands["bench"])
    _add_eval_arguments(commands["eval"])
    _add_tune_arguments(commands["tune"])
    _add_lesions_arguments(commands["lesions"])
    _add_routes_arguments(commands["routes"])
    commands["methods"].add_argument("--json", action="store_true", help="print a JSON list")
    commands |= _add_skip_commands(commands.pop("skip"))
    for name, command in commands.items():
        command.set_defaults(module=f"prunescope.app.cli.{_MODULES.get(name, name)}")
        _add_model_arguments(command, several=name == "serve")
    return parser


def _add_model_arguments(command: argparse.ArgumentParser, *, several: bool) -> None:
    add = command.add_argument_group("model").add_argument
    add(
        "--model",
        action="append" if several else "store",
        metavar="ID_OR_FOLDER",
        help=f"a hub id or a folder (default: $PRUNESCOPE_MODEL, or {defaults.DEFAULT_MODEL}); "
        "`serve` takes several",
    )
    add("--device", help="cpu, cuda, cuda:1, mps and so on (default: a GPU if there is one)")
    add("--dtype", help="float32, bfloat16 or float16 (default: float32 on a CPU, else 16 bits)")
    add("--weights", metavar="DIR", help="weights from `skip train` (default: any bundled ones)")
    command.add_argument(
        "--plugin", action="append", default=[], metavar="FILE.py", help="add the methods in a file"
    )


def _add_serve_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("--host", default="127.0.0.1", help=_HOST_HELP)
    command.add_argument("--port", type=int, help="default: the first free one from 7860")
    command.add_argument(
        "--results",
        type=Path,
        metavar="DIR",
        help="where the page finds and stores sweeps and other results "
        "(default: the current folder, unless --auth or --host lets other people in)",
    )
    command.add_argument(
        "--auth",
        action="append",
        metavar="USER:PASSWORD",
        help="ask for a login; repeat it for several users (default: $PRUNESCOPE_AUTH)",
    )


def _add_run_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("media", nargs="*", metavar="MEDIA", help=_MEDIA_HELP)
    add("-q", "--question", metavar="TEXT", help=_QUESTION_HELP)
    add("--fast", action="store_true", default=None, help=_FAST_HELP)
    _add_recipe_arguments(command, "dive if a budget is given, otherwise none")
    _add_sampling_arguments(command)
    add("--replay", type=Path, metavar="FILE", help="repeat a saved run; other flags override it")
    add("--json", action="store_true", help="print the whole record, not just the answer")
    add("--out", type=Path, metavar="DIR", help="write run.json, view.html and overlays here")


def _add_compare_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("media", nargs="+", metavar="MEDIA", help=_MEDIA_HELP)
    add("-q", "--question", metavar="TEXT", help=_QUESTION_HELP)
    add("--methods", default=defaults.SWEEP_METHODS, metavar="A,B", help="default: %(default)s")
    _add_recipe_arguments(command, None)
    add("--precision", metavar="bf16|int8", help="of every run's encoder, the unpruned one too")
    _add_sampling_arguments(command)
    add("--out", type=Path, metavar="DIR", help="write the records, a table and a figure here")


def _add_api_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--host", default="127.0.0.1", help=_HOST_HELP)
    add("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")
    add("--api-key", metavar="KEY", help="require this bearer key (default: $PRUNESCOPE_API_KEY)")
    add(
        "--media-root",
        type=Path,
        metavar="DIR",
        help="allow file:// URLs under DIR (default: none)",
    )
    add("--fast", action="store_true", default=None, help=_FAST_HELP)
    _add_recipe_arguments(command, "dive if a budget is given, otherwise none")
    add("--frames", type=int, metavar="N", help=_FRAMES_HELP)
    add("--tiles", type=int, metavar="N", help=_TILES_HELP)
    length = "the longest answer, if a request sets none (default: as long as the model has room)"
    add("--max-new-tokens", type=int, metavar="N", help=length)


def _add_bench_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("media", nargs="*", metavar="MEDIA", help="default: an example photo")
    add("-q", "--question", default=PLAIN_QUESTION, metavar="TEXT", help="default: %(default)s")
    _add_recipe_arguments(command, "dive")
    _add_sampling_arguments(command, f"every answer's length (default: {defaults.BENCH_TOKENS})")
    add("--repeats", type=int, default=3, metavar="N", help="rounds to time (default: 3)")
    add("--json", action="store_true", help="print each round's timings, not just the table")


def _add_recipe_arguments(command: argparse.ArgumentParser, method: str | None) -> None:
    add = command.add_argument
    add("--recipe", type=Path, metavar="FILE", help=_RECIPE_HELP)
    if method:
        add("--method", metavar="NAME", help=f"one of `prunescope methods` (default: {method})")
    add("--budget", help="tokens to keep: a share such as 20%% (the default), or a count")
    add("--budget-counts", metavar="kept|layer-average", help=_COUNTS_HELP)
    add(
        "--encoder",
        metavar="SPEC",
        help="do less work in the vision encoder, as in mpm:2,5, skip:4,9, focus:40%%+bf16 or "
        "routes.json",
    )
    add("--set", action="append", default=[], metavar="KNOB=VALUE", help="set a method's knob")
    add("--positions", metavar="keep|compact", help=_POSITIONS_HELP)


def _add_sampling_arguments(
    command: argparse.ArgumentParser,
    length: str = _LENGTH_HELP,
) -> None:
    add = command.add_argument
    add("--series", type=int, metavar="N", help="which DICOM series, from 1 (default: the longest)")
    add("--pages", metavar="2-3,7|all", help="a document's pages, from 1 (default: the first)")
    add("--frames", type=int, metavar="N", help=_FRAMES_HELP)
    add("--frame-range", metavar="FIRST-LAST", help="sample only these, from 0, ends included")
    add("--time-range", metavar="START-END", help="sample only this of a clip, as in 4:10-4:18")
    add("--tiles", type=int, metavar="N", help=_TILES_HELP)
    _add_scan_arguments(add)
    add(
        "--mask",
        action="append",
        metavar="FILE",
        help="report what becomes of this mask's labels; repeat it to add a JSON file of names",
    )
    add(
        "--point",
        action="append",
        metavar="[RAS:]X,Y,Z[,DIAMETER]",
        help="mark a lesion in mm, in DICOM's patient coordinates (LPS) unless it starts with "
        "RAS:; repeat it for several",
    )
    add(
        "--event",
        action="append",
        metavar="START-END",
        help="report what becomes of this stretch of a clip; repeat it for several",
    )
    add("--max-new-tokens", type=int, metavar="N", help=length)


def _add_scan_arguments(add: Callable[..., object]) -> None:
    add(
        "--window",
        help="wide (the default), soft-tissue, lung, bone, brain, rgb, or LOW,HIGH in HU",
    )
    add(
        "--crop",
        metavar="body|none|X0,Y0,X1,Y1",
        help="what part of each frame the model gets (default: body for a CT, otherwise none)",
    )
    add(
        "--sampling",
        metavar="even|mask|mip",
        help="take a scan's slices evenly, through every label, or as maximum-intensity slabs "
        "(default: through any labels of a single run, otherwise evenly)",
    )


def _add_question_arguments(
    command: argparse.ArgumentParser, *, timed: bool = True, swept: bool = False
) -> None:
    add = command.add_argument
    file = "a JSON, CSV, TSV, Parquet or Excel file, or a document or a folder of PDFs"
    file += "; one for each benchmark" * swept
    add("questions", type=Path, nargs="+" if swept else None, metavar="QUESTIONS", help=file)
    add("--out", type=Path, required=True, metavar="DIR", help="for results; a rerun resumes there")
    add(
        "--limit",
        type=int,
        metavar="N",
        help="draw about N questions, a whole input at a time, balanced by capability",
    )
    add("--seed", type=int, default=0, help="seeds every random draw (default: 0)")
    if timed:
        add(
            "--timed",
            type=int,
            default=3,
            metavar="N",
            help="inputs of each kind to time with nothing cached (default: 3)",
        )
    add("--ray", metavar="ADDRESS", help=_RAY_HELP)
    add = command.add_argument_group("the question file").add_argument
    add(
        "--media-root",
        type=Path,
        metavar="DIR",
        help="where the inputs are (default: beside the question file)",
    )
    add(
        "--column",
        action="append",
        metavar="ROLE=NAME",
        help="read a role from this column, as in question=query; repeat it for others",
    )
    add(
        "--where",
        action="append",
        metavar="COLUMN=PATTERN",
        help="use only matching rows, as in split=test*; repeat it for more conditions",
    )
    add(
        "--metric",
        metavar="NAME",
        help="how answers are marked, such as edit, rouge-l or bleu (default: by the file)",
    )
    add("--subtitles", type=Path, metavar="DIR", help="of subtitle files, named as their clips are")
    add("--pages", metavar="2-3,7", help="if it is a document: which pages (default: all)")
    add(
        "--text-layer",
        action="store_true",
        help="if it is a PDF: mark against its own text, and not the unpruned transcription",
    )
    add = command.add_argument_group("prompt options").add_argument
    kind, name = (str, "N,N") if swept else (int, "N")
    add("--frames", metavar=name, help=_FRAMES_HELP)
    add("--tiles", type=kind, metavar=name, help=_TILES_HELP)
    _add_scan_arguments(add)
    add(
        "--suffix",
        metavar="TEXT",
        help="the instruction after a labelled question (default: the metric's)",
    )
    add(
        "--match",
        help="how an answer must match a label: first-word (the default), exact or contains",
    )
    add(
        "--short-tokens",
        type=int,
        metavar="N",
        help="the longest answer to a labelled question (default: the metric's)",
    )
    add(
        "--long-tokens",
        type=int,
        metavar="N",
        help=f"the longest unlabelled answer (default: 32, or {defaults.PAGE_TOKENS} for a page)",
    )


def _add_grid_arguments(command: argparse.ArgumentParser, methods: str, budgets: str) -> None:
    add = command.add_argument
    add(
        "--methods", default=methods, metavar="A,B", help=f"methods to compare (default: {methods})"
    )
    add(
        "--budgets",
        default=budgets,
        metavar="A,B",
        help=f"shares or counts of tokens (default: {budgets.replace('%', '%%')})",
    )
    add(
        "--set",
        action="append",
        default=[],
        metavar="[METHOD.]KNOB=A,B",
        help="values of a knob to sweep, for one method or all that have it",
    )
    add(
        "--encoder",
        action="append",
        metavar="SPEC",
        help="as for `run`, or none; repeat it to sweep several",
    )


def _add_eval_arguments(command: argparse.ArgumentParser) -> None:
    _add_grid_arguments(command, defaults.SWEEP_METHODS, defaults.SWEEP_BUDGETS)
    command.set_defaults(methods=None, budgets=None)  # so that a recipe's own can stand in
    add = command.add_argument
    add("--recipe", type=Path, metavar="FILE", help=_RECIPE_HELP)
    add("--budget-counts", metavar="kept|layer-average", help=_COUNTS_HELP)
    add("--positions", metavar="keep|compact", help=_POSITIONS_HELP)
    add(
        "--against",
        metavar="RECIPE",
        help="report each row's paired lead over this one (default: random)",
    )
    add(
        "--no-controls",
        action="store_true",
        help="leave out the downscale, reversed and no-visual-tokens rows",
    )
    _add_question_arguments(command, swept=True)


def _add_tune_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--max-loss",
        type=float,
        required=True,
        metavar="POINTS",
        help="the loss to accept, in points of accuracy, or without labels, of agreement",
    )
    time = "the time to make short (default: first-token)"
    add("--minimise", default="first-token", metavar="first-token|end-to-end", help=time)
    add("--trials", type=int, metavar="N", help="how many recipes to try (default: 24)")
    add("--methods", metavar="A,B", help="methods to choose from (default: all that suit)")
    _add_question_arguments(command)


def _add_lesions_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("scans", nargs="*", metavar="SCAN", help="scans, each a file or a folder")
    _add_grid_arguments(command, "carve,dive,random", "20%")
    add(
        "--sizes",
        default="6,12,20",
        metavar="MM,MM",
        help="diameters to plant, or to group real lesions by (default: 6,12,20)",
    )
    add("--frames", type=int, metavar="N", help=_FRAMES_HELP)
    _add_scan_arguments(add)
    add(
        "-q",
        "--question",
        default="Is there a nodule?",
        metavar="TEXT",
        help="default: %(default)s",
    )
    add("--ray", metavar="ADDRESS", help=_RAY_HELP)
    add("--out", type=Path, metavar="DIR", help="write cohort.json or lesions.json here")
    add = command.add_argument_group("real lesions").add_argument
    add(
        "--masks",
        "--mask",
        nargs="*",
        action="extend",
        metavar="PATH",
        help="masks or their folder, paired by name; with no PATH, those beside or in each scan",
    )
    add(
        "--points",
        type=Path,
        metavar="FILE",
        help="a table with the columns scan, x, y, z and perhaps diameter, or LUNA16's",
    )
    add(
        "--label",
        action="append",
        default=[],
        metavar="PATTERN",
        help="count only labels of this name or number; may be repeated",
    )
    add = command.add_argument_group("planted nodules").add_argument
    add("--trials", type=int, default=20, metavar="N", help="sites on each scan (default: 20)")
    add("--tissue", default="lung", help="where to plant: lung (the default) or soft-tissue")
    add("--gap", default="15", metavar="MM", help="the largest gap between slices (default: 15)")
    add("--whole-scan", action="store_true", help="plant at any depth, and sample as `run` does")
    add("--seed", type=int, default=0, help="seeds the sites (default: 0)")


def _add_routes_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("--skip", type=int, metavar="K", help="find the K blocks that do least damage if skipped")
    add(
        "--speedup",
        type=float,
        metavar="X",
        help="find the merges, skips and low precision that do least damage, "
        "and make the encoder at least X times as fast",
    )
    add = command.add_argument
    add(
        "--population",
        type=int,
        default=12,
        metavar="N",
        help="routes in a generation; --skip evolves three such populations (default: 12)",
    )
    add("--generations", type=int, default=3, metavar="N", help="how many to breed (default: 3)")
    add(
        "--exhaustive",
        action=argparse.BooleanOptionalAction,
        help="try every route, or never do (default: where the search could visit as many)",
    )
    add(
        "--beside",
        action="append",
        default=[],
        metavar="SPEC",
        help="an encoder such as mpm:4 to score on the sealed split too; may be repeated",
    )
    add = command.add_argument_group("with --skip").add_argument
    add("--capability", metavar="NAME", help="search for this one, and count collateral damage")
    add(
        "--pairs",
        action="store_true",
        default=None,
        help="score every pair of blocks, for the whole interaction matrix",
    )
    add = command.add_argument_group("with --speedup").add_argument
    add(
        "--max-merges",
        type=int,
        metavar="N",
        help=f"the most blocks before which a route merges (default: {defaults.ROUTE_MERGES})",
    )
    add(
        "--max-skips",
        type=int,
        metavar="N",
        help=f"the most blocks that a route skips (default: {defaults.ROUTE_SKIPS})",
    )
    add(
        "--precisions",
        metavar="A,B",
        help="to choose among: int8, bf16 or none (default: on a CPU int8, and bf16 where faster)",
    )
    _add_question_arguments(command)


def _add_skip_commands(skip: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    subparsers = skip.add_subparsers(dest="step", required=True, metavar="train|ask")
    train, ask = (
        subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _SKIP_COMMANDS.items()
    )
    _add_question_arguments(train, timed=False)
    add = train.add_argument
    add("--passages", type=Path, metavar="PATH", help=f"{_PASSAGES_HELP}; without, QVS alone")
    add(
        "--development",
        type=Path,
        metavar="FILE",
        help="questions to fit the other parts on (default: 30%% of QUESTIONS' inputs)",
    )
    add(
        "--embedder",
        default=defaults.DEFAULT_EMBEDDER,
        metavar="ID",
        help="a sentence-transformers model (default: %(default)s)",
    )
    add("--steps", type=int, default=640, metavar="N", help="of QVS's tuning (default: 640)")

    add = ask.add_argument
    add("media", nargs="+", metavar="MEDIA", help="a picture, clip or scan")
    add("-q", "--question", required=True, metavar="TEXT", help="the question to ask")
    add("--passages", type=Path, required=True, metavar="PATH", help=_PASSAGES_HELP)
    add("--embedder", metavar="ID", help="default: the one that the weights were fitted with")
    add("--json", action="store_true", help="print the whole record, not just the answer")
    _add_sampling_arguments(ask)
    add = ask.add_argument_group("parts").add_argument
    for flag, text in _SWITCHES.items():
        part = flag.removeprefix("--").removeprefix("no-").replace("-", "_")
        add(flag, dest=part, action="store_const", const=not flag.startswith("--no-"), help=text)
    add("--dense", action="store_true", help="the control, with SKIP's five parts off")
    return {"skip_train": train, "skip_ask": ask}
