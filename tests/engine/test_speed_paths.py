"""The quicker ways give the results of the plain ones. How much quicker is for benchmarks/."""

import json
import re
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch

import prunescope as ps
from prunescope import assets
from prunescope.app.page.server.models import ModelHost
from prunescope.core import matmul
from prunescope.core.errors import InputError
from prunescope.core.layout import Tile
from prunescope.core.progress import Monitor
from prunescope.engine import Request, vision
from prunescope.engine.cache import Cached, DiskCache, EncodingKey
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.methods.framework.recipe import resolve
from prunescope.models import encoder as encoder_module
from prunescope.models.inputs import CropId
from prunescope.models.linears import in_int8, with_fastest_kernels
from tests.engine.stock import each_family_with_one_kind, started, watch_blocks
from tests.models.test_families import name_of
from tests.samples import COFFEE, write_picture


@pytest.mark.parametrize(("outputs", "bias"), [(48, True), (37, False), (7, True)])
@pytest.mark.parametrize("rows", [1, 3, 40])
def test_every_kernel_multiplies_alike(rows, outputs, bias):
    layer, values = torch.nn.Linear(5, outputs, bias).requires_grad_(False), torch.randn(rows, 5)
    for kernel in (kernel for kernels in matmul.KERNELS.values() for kernel in kernels.values()):
        torch.testing.assert_close(kernel(values, layer.weight, layer.bias), layer(values))


@pytest.fixture
def timed_kernels(tmp_path, monkeypatch):
    """The calls to a slow stock kernel and a quick other one, on a machine not yet timed."""
    calls = []

    def kernel(name, seconds, *operands):
        calls.append(name)
        clock[0] += seconds(len(operands[0]))
        return torch.nn.functional.linear(*operands) if operands[1].shape[1] != 768 else None

    clock, costs = [0.0], {"stock": lambda rows: 2, "other": lambda rows: 1 if rows < 9 else 1.99}
    monkeypatch.setenv("PRUNESCOPE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(matmul, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    kernels = {name: partial(kernel, name, cost) for name, cost in costs.items()}
    monkeypatch.setitem(matmul.KERNELS, torch.float32, kernels)
    matmul.fastest.cache_clear()
    yield calls
    matmul.fastest.cache_clear()


def test_kernels_are_timed_once_and_a_clear_winner_is_remembered(timed_kernels, tmp_path):
    expected = ["other", "other", "stock", "stock"]
    assert matmul.fastest(torch.float32, 2) == expected
    timed_kernels.clear()
    matmul.fastest.cache_clear()
    assert matmul.fastest(torch.float32, 2) == expected
    assert timed_kernels == []
    for damage in ("{", "7", '["gone", "gone", "gone", "gone"]'):
        next(tmp_path.glob("matmul-*")).write_text(damage)
        matmul.fastest.cache_clear()
        assert matmul.fastest(torch.float32, 2) == expected


def test_the_copy_uses_the_winner_and_leaves_the_stock_module_alone(timed_kernels):
    stock = torch.nn.Sequential(torch.nn.LayerNorm(256), torch.nn.Linear(256, 256))
    copy = with_fastest_kernels(stock.requires_grad_(False))
    stock[1].weight.normal_()
    for rows, kernel in ((1, "other"), (40, "stock")):
        values = torch.randn(1, rows, 256)
        assert copy(values).equal(stock(values))
        assert timed_kernels[-1] == kernel
    timed_kernels.clear()
    stock(values)
    copy(values.requires_grad_()).sum().backward()  # not every kernel has a gradient
    assert timed_kernels == []


def test_int8_weights_are_rounded_once(tiny_model, monkeypatch):
    rounded, rounding = [], encoder_module.in_int8
    monkeypatch.setattr(
        encoder_module, "in_int8", lambda block: rounded.append(1) or rounding(block)
    )
    inspector = ps.Inspector(tiny_model, device="cpu")
    for encoder in ("int8", "mpm+int8"):
        inspector.run(COFFEE, "?", encoder=encoder, max_new_tokens=1)
    assert len(rounded) == inspector._engine.model.encoder_depth


def test_a_batch_leaves_out_what_is_cached_and_shares_its_time(fresh, examples, monkeypatch):
    batches, encode = [], vision.encode
    monkeypatch.setattr(vision, "crops_at_once", lambda _: 2)
    monkeypatch.setattr(vision, "encode", lambda *a: batches.append(len(a[1])) or encode(*a))
    runs = [fresh.run(examples["video"], "?", frames=n, max_new_tokens=1) for n in (2, 5, 5)]
    assert batches == [2, 2, 1]
    assert 0 < runs[0].timings_ms.encode < runs[1].timings_ms.encode == runs[2].timings_ms.encode


@pytest.mark.parametrize("encoder", ["bf16", "tome:8+bf16", "int8", "tome:8+int8"])
def test_lower_precision_changes_the_tokens_only_a_little(tiny, examples, encoder):
    narrow, plain = (
        started(tiny, examples["image"], encoder=spec).vision.tokens()
        for spec in (encoder, encoder.rpartition("+")[0])
    )
    assert narrow.dtype == plain.dtype
    assert not narrow.equal(plain)
    assert torch.cosine_similarity(narrow, plain).mean() > 0.99


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_low_precision_can_name_its_blocks(fresh, examples, monkeypatch, precision, batched):
    own, lowered = fresh._engine.family.encoder, []
    stock, rounded = ([block.mlp for block in blocks] for blocks in (own.blocks, own.int8_blocks))

    def note(mlp, _):
        low = {"bf16": torch.is_autocast_enabled("cpu"), "int8": mlp in rounded}
        index = (rounded if low["int8"] else stock).index(mlp)
        lowered.extend((name, index) for name in low if low[name])

    watch_blocks(monkeypatch, note)
    monkeypatch.setattr(vision, "crops_at_once", lambda _: 1 + batched)
    encoder = f"{precision}:4+{precision}:1"
    run = fresh.run(examples["image"], "?", encoder=encoder, tiles=1, max_new_tokens=1)
    assert run.recipe.encoder == f"{precision}:1,4"
    assert lowered == [(precision, 1), (precision, 4)]
    assert resolve(ps.Recipe(encoder=f"{precision}+{encoder}")).encoder.spec == precision
    with pytest.raises(InputError, match="has blocks 0 to 5"):
        fresh.run(examples["image"], "?", encoder=f"{precision}:6")


def test_plans_share_the_blocks_that_they_agree_on_and_no_more(tiny, examples, monkeypatch):
    def tokens(engine, encoder):
        recipe = ps.Recipe(method="none", tiles=1, encoder=encoder)
        return engine.start(Request(examples["image"], "?", recipe)).signal("input_tokens")

    own_blocks = {None: 6, "mpm:4": 2, "int8:3": 3, "bf16:3": 3, "mpm:4+int8:3,5": 2, "mpm:2,4": 4}
    alone = {spec: tokens(tiny._engine.with_empty_cache(), spec) for spec in own_blocks}
    blocks = []
    watch_blocks(monkeypatch, lambda *_: blocks.append(1))
    sharing = tiny._engine.with_empty_cache(keep_blocks=True)
    for spec, count in own_blocks.items():
        blocks.clear()
        assert tokens(sharing, spec).equal(alone[spec]), spec
        assert len(blocks) == count, spec


@pytest.mark.parametrize("bias", [True, False])
def test_int8_keeps_small_rows_as_exact_as_outlying_ones(bias):
    torch.manual_seed(0)
    layer = torch.nn.Linear(48, 20, bias).requires_grad_(False)
    rows = torch.randn(2, 4, 48) * torch.tensor([0, 1e-3, 1, 1e3])[:, None]
    narrow = in_int8(layer)(rows)
    errors = (narrow - layer(rows)).norm(dim=2)
    assert (errors <= 0.02 * (rows @ layer.weight.T).norm(dim=2)).all()
    assert (errors[:, 1:] > 0).all()


def test_an_encoder_multiplies_in_one_type_only():
    with pytest.raises(InputError, match="either bf16 or int8"):
        resolve(ps.Recipe(encoder="bf16+int8"))


@pytest.mark.parametrize(
    ("flags", "precision"),
    [(["avx512_bf16", "avx512_vnni"], "bf16"), (["avx512_vnni"], "int8"), (["avx2"], None)],
)
def test_the_fast_preset_suits_the_hardware(tiny_model, monkeypatch, flags, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags, True))
    inspector = ps.Inspector(tiny_model, device="cpu")
    assert inspector.run(COFFEE, "?", fast=True, max_new_tokens=1).recipe.encoder == precision
    assert inspector.run(COFFEE, "?", max_new_tokens=1).recipe.encoder is None
    pages = [ModelHost([], "cpu", dtype).runtime() for dtype in (None, "float32", "bfloat16")]
    assert [page.precision(None) for page in pages] == [
        "bf16" if precision == "bf16" else None,
        None,
        None,
    ]
    assert pages[1].precision("low") == precision


@pytest.mark.parametrize(
    ("kind", "given", "parts"),
    [
        ("image", {}, ("focus", 0.3, "")),
        ("image", {"budget": 99}, ("dive", 99, "mpm:2,5")),
        ("image", {"tiles": 1}, ("dive", 0.33, "mpm:2,5")),
        ("image", {"method": "carve"}, ("carve", 0.33, "mpm:2,5")),
        ("image", {"set": {"layer": 1}}, ("dive", 0.33, "mpm:2,5")),
        ("video", {}, ("downscale", 0.5, "mpm:2,5")),
        ("volume", {}, ("pixelprune", 0.2, "mpm:2,5")),
    ],
)
def test_the_fast_preset_suits_the_input_and_is_recorded(tiny, examples, kind, given, parts):
    recipe = tiny.run(examples[kind], "?", fast=True, frames=3, max_new_tokens=1, **given).recipe
    encoder = re.sub(r"\+?(bf16|int8)$", "", recipe.encoder or "")
    assert (recipe.method, recipe.budget, encoder) == parts


@each_family_with_one_kind(("qwen3_vl", "video"), ("llava_next", "image"))
def test_the_fast_preset_runs_on_every_family(family, examples, kind):
    frames = 8 if name_of(family) == "qwen3_vl" else 4  # its processor enlarges a shorter clip
    run = family.run(examples[kind], "?", fast=True, frames=frames, max_new_tokens=1)
    full = family.run(examples[kind], "?", frames=frames, max_new_tokens=1)
    assert run.cost.estimated_encoder_flops <= full.cost.estimated_encoder_flops
    assert run.cost != full.cost or name_of(family) == "qwen2_5_vl"  # which cannot merge


def test_bench_puts_fewer_tiles_beside_a_cut_before_the_encoder(prunescope):
    words = ["bench", COFFEE, "--method=focus", "--budget=40%", "--repeats=1", "--json"]
    rows = json.loads(prunescope(*words, "--max-new-tokens=2")[1])["ours"]
    assert [row["name"] for row in rows[1:3]] == [
        "focus at 40%, cold",
        "Fewer tiles in place of focus at 40%: 64 tokens, cold",
    ]


def test_the_disk_cache_stays_in_bounds_and_seldom_lists_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PRUNESCOPE_DISK_CACHE_BYTES", "400000")
    store, listings, trim = DiskCache(tmp_path, "model"), [], DiskCache._trim
    monkeypatch.setattr(DiskCache, "_trim", lambda self: listings.append(1) or trim(self))
    for number in range(300):
        key = EncodingKey(CropId(str(number), Tile(0, (0, 0, 1, 1), 1, 1)), EncoderPlan())
        store.put(key, Cached(torch.zeros(100), {}))
        assert sum(file.stat().st_size for file in tmp_path.rglob("*.pt")) <= 400_000
    assert store.get(key).value.equal(torch.zeros(100))
    assert store.get(replace(key, tokens=(0,))) is None
    assert len(listings) < 30


def test_bench_encodes_anew_for_every_cold_run_and_for_no_other(prunescope, monkeypatch):
    plans, encode = [], vision.encode
    monkeypatch.setattr(vision, "encode", lambda *a: plans.append(bool(a[2].encoder)) or encode(*a))
    words = ["bench", COFFEE, "--tiles=1", "--repeats=2", "--max-new-tokens=3"]
    found = json.loads(prunescope(*words, "--json")[1])
    assert plans[1:] == [False, False, True] * 3  # after the model's own warm-up
    assert len(found["ours"]) == 5
    for row in (found["stock"], *found["ours"]):
        times = zip(row["first_token_ms"], row["end_to_end_ms"], strict=True)
        assert [0 < first < end for first, end in times] == [True, True]
    assert "after a change of budget" in prunescope(*words)[1]
    assert "at least 2 tokens" in prunescope(*words, "--max-new-tokens=1")[2]


def test_after_a_restart_the_page_encodes_an_upload_again_but_not_an_example(
    tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("PRUNESCOPE_CACHE_DIR", str(tmp_path))
    upload = write_picture(tmp_path / "mine.png", ps.load(COFFEE).frame(0)[::-1].copy())

    def reused():
        engine = ModelHost([tiny_model], "cpu", None).engine(tiny_model, Monitor())
        inputs = map(ps.load, (assets.EXAMPLES[0].path, upload))
        runs = (engine.run(Request(media, "?", ps.Recipe(max_new_tokens=1))) for media in inputs)
        return ["encode" in run.reused for run in runs]

    assert [reused(), reused()] == [[False, False], [True, False]]
    assert len(list(tmp_path.glob("examples/*"))) == 5
