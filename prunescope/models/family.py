"""What the engine needs from a stock model and its processor. This class serves any family."""

import inspect
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from os.path import commonprefix
from typing import Any, ClassVar, TypeVar, cast

import torch
from cachetools import LRUCache
from torch import Tensor

from prunescope.core.conversation import Conversation, single_turn
from prunescope.core.digests import digest_of
from prunescope.core.errors import InputError, one_line
from prunescope.core.layout import Box, MediaKind, Tile, TokenLayout
from prunescope.models import geometry
from prunescope.models.encoder import Encoder, EncoderProbe
from prunescope.models.fingerprint import Fingerprint, config_settings, processor_settings
from prunescope.models.geometry import Grid
from prunescope.models.hooks import Arguments, attach
from prunescope.models.inputs import (
    ChatTemplate,
    Crop,
    Inputs,
    Placeholder,
    Prepared,
    PromptInputs,
    Visuals,
    shape_of,
    split_crops,
)
from prunescope.models.language import LanguageModel

MODALITIES = "image", "video"
_T = TypeVar("_T")
_TEXT_ROOM, _MARKER_ROOM = 512, 16  # in tokens: for the question and answer, and around a frame
# Models with no tiles would make 16,000 tokens of a phone's photo.
_TILE_PIXELS, _PICTURE_TILES, _FRAME_TILES = 448, 3, 2
_ONE_TILE = {"do_image_splitting": False, "crop_to_patches": False, "max_slice_nums": 1}
_measured: LRUCache[object, Any] = LRUCache(64)  # for all families, as each `prune` makes its own


class Family:
    """A stock model with its processor. A subclass adds what is too hard or slow to measure."""

    has_overview: ClassVar[bool] = False
    """Whether the model can be shown the overview tile of a picture alone."""
    tiles_only_a_lone_picture: ClassVar[bool] = False
    joins_exactly: ClassVar[bool] = False
    """Whether a clip that is prepared in segments gets its stock prompt from `joined`."""
    has_uniform_crops: ClassVar[bool] = False
    """Whether all crops have one grid, which the encoder returns as it is, after its last norm."""
    pools_patches: ClassVar[bool] = False
    """Whether the projector reads the mean of a token's patches."""

    own_prompt: str | None = None
    """For a model that converts documents: the one request that it was trained on."""
    own_tiles: int | None = None
    """And the tiles that it reads a page in."""

    name: str
    is_tested: bool
    fingerprint: Fingerprint

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model, processor
        self.stock = model
        """The model to compare with, if `model` is a copy of it."""
        self.attached = ExitStack()
        self.template = ChatTemplate(processor)
        self.language, self.encoder = LanguageModel(model), Encoder(model)
        placed = (weight.device for weight in model.parameters() if not weight.is_meta)
        self.device: torch.device = next(placed, torch.device("cpu"))
        self.context_length: int = model.config.get_text_config().max_position_embeddings
        end = model.generation_config.eos_token_id
        self.stop_tokens: set[int] = set(end if isinstance(end, list) else [end])
        found = {kind: getattr(model.config, f"{kind}_token_id", None) for kind in MODALITIES}
        self.placeholders: dict[str, int] = {k: v for k, v in found.items() if v is not None}
        self.takes_video = getattr(processor, "video_processor", None) is not None
        self._encoder_arguments = inspect.signature(model.base_model.get_image_features).parameters
        if "mm_encoder_outputs" not in inspect.signature(model.forward).parameters:
            raise ValueError("its forward takes no encoded pictures")

    @classmethod
    def fits(cls, config: Any) -> bool:
        return True

    def attach(self) -> None:
        """Let the model's blocks and layers be hooked, until `attached` is closed."""
        for module in (*self.encoder.all_blocks, self.language.module, *self.language.layers):
            attach(self.attached, module)

    def process(self, visuals: Visuals, question: str = "", **options: bool) -> Any:
        """The processor's output, as the stock model takes it."""
        arguments = self.arguments(visuals)
        types = ["video"] if "videos" in arguments else ["image"] * len(visuals.frames)
        text = self.template.text(single_turn(question), [types])
        try:
            return self.processor(
                text=[text],
                add_special_tokens=self.template.lacks_opening(text),
                # Left to guess, it takes a frame that is 1 or 3 pixels high for channels-first.
                input_data_format="channels_last",
                return_tensors="pt",
                **arguments,
                **options,
            )
        except ValueError as error:
            raise InputError(f"This model cannot take the input: {one_line(error)}.") from error

    def arguments(self, visuals: Visuals) -> Arguments:
        """What the processor is given beside the text."""
        visuals = visuals.within(self.longest_side(visuals.kind, visuals.tiles))
        count = getattr(self.model.config.vision_config, "temporal_patch_size", 1)
        if self._as_video(visuals.kind) and len(visuals.frames) == 1:  # which Qwen3-VL would refuse
            start, end = visuals.seconds
            frames = [*visuals.frames] * count
            visuals = replace(visuals, frames=frames, seconds=[*[start] * count, end])
        given = visuals.as_video() if self._as_video(visuals.kind) else visuals.as_pictures()
        if visuals.kind == "image" and visuals.tiles != 1:
            return given
        pictures = self.processor.image_processor
        return given | {name: off for name, off in _ONE_TILE.items() if hasattr(pictures, name)}

    def longest_side(self, kind: MediaKind, tiles: int | None) -> int | None:
        """The most pixels that it reads along a frame. None leaves that to its processor."""
        if "image_grid_thw" in self._encoder_arguments:
            tiles = tiles or (_PICTURE_TILES if kind == "image" else _FRAME_TILES)
        return tiles and tiles * _TILE_PIXELS

    def prepared(self, visuals: Visuals, inputs: Inputs) -> Prepared:
        """The crops and the layout of one input, from the processor's output for it."""
        try:
            tiles, crops = self.arrange(visuals, inputs)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"This model cannot take the input: {one_line(error)}.") from error
        grids = {name: value for name, value in inputs.items() if re.search("size|grid|num", name)}
        [found] = inputs.get("text_replacement_offsets", [[]])
        placeholders = [Placeholder(one["type"], one["replacement"]) for one in found]
        layout = TokenLayout(visuals.kind, tuple(tiles), visuals.spacing)
        return Prepared(layout, crops, placeholders, grids)

    def parts(self, inputs: Inputs, modality: str) -> list[Prepared]:
        """The pictures or clips of a caller's batch. With no source at hand, each crop is one."""
        parts = []
        for own in self.split(inputs, modality):
            grid = self.grid(own)
            tile = Tile(0, (0, 0, grid.columns, grid.rows), grid.rows, grid.columns)
            crop = Crop(own, tile, grid.token_rows)
            parts.append(Prepared(TokenLayout("image", (tile,)), [crop]))
        return parts

    def arrange(self, visuals: Visuals, inputs: Inputs) -> tuple[list[Tile], list[Crop]]:
        """The tiles of the tokens, and the encoder's crops."""
        return self._arranged(visuals, self.split(inputs), self.boxes(visuals, inputs))

    def _arranged(
        self, visuals: Visuals, split: Sequence[Inputs], boxes: Sequence[Box]
    ) -> tuple[list[Tile], list[Crop]]:
        frames, crops = tuple(visuals.indices), []
        areas = [(x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in boxes]
        step = math.ceil(len(frames) / len(split))  # some encoders take frames in pairs
        for at, (own, box) in enumerate(zip(split, boxes, strict=True)):
            first, grid = at * step if step > 1 else at * len(frames) // len(split), self.grid(own)
            overview, later = areas[at] > 1.5 * min(areas), frames[first + 1 : first + step]
            tile = Tile(frames[first], box, grid.rows, grid.columns, overview, later)
            crops.append(Crop(own, tile, grid.token_rows))
        return [crop.tile for crop in crops], crops

    def split(self, inputs: Inputs, modality: str | None = None) -> list[dict[str, Tensor]]:
        """The encoder's arguments for each crop. Inputs with both kinds need a ``modality``."""
        clip = modality == "video" or (modality is None and "pixel_values" not in inputs)
        return split_crops(inputs, self._encoder_arguments, clip=clip)

    def grid(self, crop: Inputs) -> Grid:
        """Measured once for each size of crop."""
        key = shape_of(crop), crop["pixel_values"].shape
        measure = partial(geometry.measured_grid, self.encoder, self.encode, crop)
        return self._remembered(key, measure)

    def boxes(self, visuals: Visuals, inputs: Inputs) -> list[Box]:
        """Where each crop's tokens lie in its frame. Measured once for each size of input."""
        shape, count = visuals.frames[0].shape, len(visuals.frames)

        def measure() -> list[Box]:
            ramps = (replace(visuals, frames=[ramp] * count) for ramp in geometry.ramps(*shape[:2]))
            by_crop = zip(*(self.split(self.process(ramp)) for ramp in ramps), strict=True)
            return [geometry.measured_box(self.grid(own[0]), own, visuals.box) for own in by_crop]

        return self._remembered((visuals.kind, visuals.tiles, visuals.box, shape, count), measure)

    def encode(self, crop: Inputs) -> Any:
        """The stock encoder's and projector's output."""
        return self.model.base_model.get_image_features(**self._placed(crop), return_dict=True)

    def assemble(self, part: Prepared, by_crop: list[Tensor]) -> Tensor:
        """Join any values for each crop's tokens, n x C -> N x C, in the order of the layout."""
        return torch.cat(by_crop)

    def newlines(self, part: Prepared) -> Tensor:
        """Whether each of the part's placeholders in the prompt is only a newline."""
        return torch.zeros(len(part.layout), dtype=torch.bool)

    def block_pixels(self, crop: Crop, kind: MediaKind) -> Tensor:
        """n x C: the pixels behind each of the crop's tokens, from 0 to 1."""
        as_video = self._as_video(kind)
        processor = self.processor.video_processor if as_video else self.processor.image_processor
        pixels = self._pixels_by_token(crop).float()
        if processor.do_normalize:
            pixels = pixels * pixels.new_tensor(processor.image_std).view(-1, 1)
            pixels += pixels.new_tensor(processor.image_mean).view(-1, 1)
        return pixels.flatten(1)

    def _pixels_by_token(self, crop: Crop) -> Tensor:
        """n x channels x pixels, as the encoder takes them."""
        pixels = crop.pixels
        if pixels.ndim == 4:
            channels = torch.arange(3).view(3, 1, 1)
        else:  # a row for each patch. Those that come in a padded batch have their channels last
            places = torch.arange(pixels.shape[-1])
            channels = places % 3 if pixels.ndim == 3 else places * 3 // len(places)
        tokens = cast(Tensor, self.grid(crop.inputs).pixel_tokens)
        owners = 3 * tokens + channels.expand_as(pixels).flatten()
        by_channel = pixels.flatten()[geometry.grouped(owners, 3 * len(crop.tile))]
        return by_channel.view(len(crop.tile), 3, -1)

    def overview_placeholder(self, count: int) -> Placeholder:
        """The placeholder for a picture that is only its overview tile of ``count`` tokens."""
        return Placeholder("image", self.processor.image_token * count)

    def joined(self, segments: Sequence[Prepared], whole: Visuals) -> list[Placeholder]:
        """The placeholders of a clip that was prepared in segments. ``whole`` has no pixels."""
        return [one for segment in segments for one in segment.placeholders]

    def prompt_ids(self, parts: Sequence[Sequence[Placeholder]], messages: Conversation) -> Tensor:
        if sum(map(len, parts)) > 1 and (numbering := self._numbering):
            parts = _renumbered(parts, *numbering)
        return torch.tensor(self.template.ids(messages, parts))

    @cached_property
    def _numbering(self) -> tuple[str, int] | None:
        """If the processor numbers a prompt's pictures: what precedes a number, and the first."""
        two = Visuals.blank("volume", _TILE_PIXELS, 2)
        inputs = self.process(two, return_text_replacement_offsets=True)
        [found] = inputs["text_replacement_offsets"]
        first, second = (one["replacement"] for one in found)
        before = commonprefix([first, second])  # noqa: RUF071
        return None if first == second else (before, int(first[len(before)]))

    def placeholder_rows(self, ids: Tensor) -> Tensor:
        return torch.isin(ids, ids.new_tensor([*self.placeholders.values()])).nonzero()[:, 0]

    def forward(self, prompt: PromptInputs, **options: Any) -> Any:
        """The stock forward of one prompt."""
        given = {"input_ids": prompt.ids[None], "attention_mask": torch.ones_like(prompt.ids)[None]}
        for name in ("token_type_ids", "mm_token_type_ids"):
            if name in self._input_names:
                given[name] = torch.tensor(self.processor.create_mm_token_type_ids([prompt.ids]))
        given = self._placed({**given, **prompt.grids})
        return self.model(**given, mm_encoder_outputs=self.encoder_outputs([prompt]), **options)

    def encoder_outputs(self, prompts: Sequence[PromptInputs]) -> dict[str, Any]:
        """A batch's tokens, as the stock ``forward`` takes them in place of pixels."""
        outputs = {}
        for modality, token in self.placeholders.items():
            shown = [prompt for prompt in prompts if (prompt.ids == token).any()]
            if shown and (modality == "image" or token != self.placeholders["image"]):
                by_prompt = [self._filled(prompt, token) for prompt in shown]
                tokens, *injections = map(torch.cat, zip(*by_prompt, strict=True))
                pooled: Any = [tokens] if self._lists_tokens(modality) else tokens[None]
                outputs[modality] = output = self.survey.output_type(pooler_output=pooled)
                output.deepstack_features = [[rows] for rows in injections]
        return outputs

    def _filled(self, prompt: PromptInputs, token: int) -> list[Tensor]:
        """The tokens and then each injection, with a row for each placeholder that is ``token``."""
        own, rows = prompt.ids[prompt.visual] == token, (prompt.ids == token).nonzero()[:, 0]
        tokens, *injections = (part[own] for part in (prompt.tokens, *prompt.injections))
        if len(tokens) < len(rows):
            newlines = self.model.base_model.image_newline.to(tokens).repeat(len(rows), 1)
            tokens = newlines.index_put((torch.searchsorted(rows, prompt.visual[own]),), tokens)
        return [tokens, *injections]

    def _lists_tokens(self, modality: str) -> bool:
        return self.survey.lists_tokens

    def embed_text(self, text: str) -> Tensor:
        ids = torch.tensor(self.template.plain_ids(text), dtype=torch.long, device=self.device)
        return self.language.embed(ids)

    def decoded(self, ids: Sequence[int]) -> str:
        """An answer. Only the tokens that end a turn go, as others may be the model's markup."""
        tokenizer = self.processor.tokenizer
        ends = {*self.stop_tokens, tokenizer.eos_token_id}
        return str(tokenizer.decode([token for token in ids if token not in ends]))

    @property
    def most_frames(self) -> int:
        """How many frames of any shape fit the context, beside a question and its answer."""
        return max(1, (self.context_length - _TEXT_ROOM) // (self.most_frame_tokens + _MARKER_ROOM))

    @cached_property
    def most_frame_tokens(self) -> int:
        side = _FRAME_TILES * _TILE_PIXELS
        inputs = self.process(Visuals.blank("volume", side, 2))
        return len(self.placeholder_rows(inputs["input_ids"][0])) // 2

    @cached_property
    def survey(self) -> EncoderProbe:
        return self._remembered(
            "survey", lambda: self.encoder.survey(self.encode, self.split(self._blank())[0])
        )

    @cached_property
    def settings(self) -> str:
        """A digest of all that the model's shape and its processor's work depend on."""
        return digest_of(config_settings(self.model.config), processor_settings(self.processor))

    def _remembered(self, key: object, measure: Callable[[], _T]) -> _T:
        if (found := _measured.get((self.settings, key))) is None:
            with torch.inference_mode(False):  # as a later caller may be training
                found = _measured[self.settings, key] = measure()
        return cast(_T, found)

    @cached_property
    def _input_names(self) -> set[str]:
        return self._remembered("names", lambda: set(self._blank()))

    def _blank(self) -> Inputs:
        return dict(self.process(replace(Visuals.blank("image", _TILE_PIXELS, 1), tiles=1)))

    def _placed(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: value.to(self.device, self.model.dtype if "pixel_values" in name else None)
            for name, value in inputs.items()
        }

    def _as_video(self, kind: MediaKind) -> bool:
        return kind == "video" and self.takes_video


def _renumbered(
    parts: Sequence[Sequence[Placeholder]], before: str, first: int
) -> list[list[Placeholder]]:
    """Each part was processed alone, and so was numbered from the start."""
    numbers = {modality: itertools.count(first) for modality in MODALITIES}

    def renumber(one: Placeholder) -> Placeholder:
        number = rf"(?<=^{re.escape(before)})\d+"
        return one._replace(text=re.sub(number, str(next(numbers[one.type])), one.text))

    return [[*map(renumber, part)] for part in parts]
