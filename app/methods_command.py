"""``prunescope methods``: what the registry holds."""

import argparse
import json
import textwrap
from dataclasses import asdict
from typing import Any

from prunescope.methods.base import Method
from prunescope.methods.knobs import knobs_of
from prunescope.methods.registry import token_methods


def execute(options: argparse.Namespace) -> None:
    methods = token_methods().values()
    if options.json:
        print(json.dumps([_facts(method) for method in methods], indent=2))
        return
    for method in methods:
        text = f"{method.name:<9} {method.summary} {method.source}"
        print(textwrap.fill(text, 100, subsequent_indent=" " * 10))
        for knob in knobs_of(method):
            print(f"{'':<10}{f'{knob.name}={json.dumps(knob.default)}':<24} {knob.help}")
        print()
    print("Any of them stacks with merging inside the vision encoder: --encoder mpm.")


def _facts(method: type[Method]) -> dict[str, Any]:
    declared = ("name", "title", "summary", "source", "paper", "suits", "reads", "nested")
    return {fact: getattr(method, fact) for fact in declared} | {
        "cut_layer": method().cut_layer,
        "knobs": [asdict(knob) for knob in knobs_of(method)],
    }
