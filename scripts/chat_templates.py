"""Chat templates for the tiny checkpoints, which lay a conversation out as each family's does."""

_TURNS = "{% for turn in messages %}"


def _text(text: str) -> str:
    """Jinja would trim the line breaks of bare text."""
    return f"{{{{ {text!r} }}}}"


def _in_order(image: str, video: str = "", text: str = "part.text", between: str = "") -> str:
    markers = f"{{'image': {image!r}, 'video': {video!r}}}"
    joint = f"{{{{ {between!r} if not loop.last }}}}" if between else ""
    return (
        "{% for part in turn.content %}"
        f"{{{{ {text} if part.type == 'text' else {markers}[part.type] }}}}{joint}"
        "{% endfor %}"
    )


def _each(kind: str, written: str) -> str:
    return f"{{% for part in turn.content if part.type == {kind!r} %}}{written}{{% endfor %}}"


def _asking(opening: str) -> str:
    return f"{{% endfor %}}{{% if add_generation_prompt %}}{_text(opening)}{{% endif %}}"


def _chatml(content: str) -> str:
    opening = r"{{ '<|im_start|>' ~ turn.role ~ '\n' }}"
    return _TURNS + opening + content + _text("<|im_end|>\n") + _asking("<|im_start|>assistant\n")


def _thinking(content: str) -> str:
    """An answer opens with an empty thought, unless one is asked for. Earlier answers have none."""
    empty = _text("<think>\n\n</think>\n\n")
    return (
        _chatml(
            f"{{% if loop.last and turn.role == 'assistant' %}}{empty}{{% endif %}}"
            f"{{% filter trim %}}{content}{{% endfilter %}}"
        )
        + "{% if add_generation_prompt %}{% if enable_thinking %}"
        + _text("<think>\n")
        + f"{{% else %}}{empty}{{% endif %}}{{% endif %}}"
    )


SMOLVLM = (
    _TURNS
    + "{{ turn.role | capitalize }}:"
    + _in_order("<image>", "<image>")
    + "<end_of_utterance>"
    + _asking("Assistant:")
)

# In all of LLaVA's, a turn's pictures come before its text, wherever they were given.
LLAVA = (
    _TURNS
    + "{% if turn.role != 'system' %}{{ turn.role | upper }}: {% endif %}"
    + _each("image", _text("<image>\n"))
    + _each("text", "{{ part.text }} ")
    + _asking("ASSISTANT:")
)

# Of a system or assistant turn it takes the first part alone. It has no generation prompt.
LLAVA_NEXT = (
    _TURNS
    + "{% if turn.role == 'user' %}[INST] "
    + _each("image", _text("<image>\n"))
    + _each("text", "{{ part.text }}")
    + " [/INST]{% elif turn.role == 'assistant' %} {{ turn.content[0].text }}</s> "
    + r"{% elif turn.role == 'system' %}{{ '<<SYS>>\n' ~ turn.content[0].text ~ '\n<</SYS>>\n\n' }}"
    + "{% else %}{{ raise_exception('Unknown role') }}{% endif %}{% endfor %}"
)

LLAVA_ONEVISION = (
    _TURNS
    + "<|im_start|>{{ turn.role }} "
    + _each("image", "<image>")
    + _each("video", "<video>")
    + _each("text", r"{{ '\n' ~ part.text }}")
    + "<|im_end|>"
    + _asking("<|im_start|>assistant\n")
)

_QWEN_PARTS = _in_order(
    *(f"<|vision_start|><|{kind}_pad|><|vision_end|>" for kind in ("image", "video"))
)

QWEN3_VL = _chatml(_QWEN_PARTS)

QWEN2_VL = (
    "{% if messages[0].role != 'system' %}"
    + _text("<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n")
    + "{% endif %}"
    + QWEN3_VL
)

# A system prompt's first part opens the first turn, and the other turns must alternate.
GEMMA3 = (
    "{{ bos_token }}{% set system = messages[0] if messages[0].role == 'system' %}"
    + "{% for turn in (messages[1:] if system else messages) %}"
    + "{% if turn.role != loop.cycle('user', 'assistant') %}"
    + "{{ raise_exception('The roles must alternate') }}{% endif %}"
    + r"{{ '<start_of_turn>' ~ loop.cycle('user', 'model') ~ '\n' }}"
    + r"{% if system and loop.first %}{{ system.content[0].text ~ '\n\n' }}{% endif %}"
    + _in_order("<start_of_image>", text="part.text | trim")
    + _text("<end_of_turn>\n")
    + _asking("<start_of_turn>model\n")
)

GRANITE = (
    _TURNS
    + "<|start_of_role|>{{ turn.role }}<|end_of_role|>"
    + _in_order("<image>")
    + _text("<|end_of_text|>\n")
    + _asking("<|start_of_role|>assistant<|end_of_role|>")
)

INTERNVL = _chatml(_in_order("<IMG_CONTEXT>\n", "<video>\n"))

LFM2_VL = "{{ bos_token }}" + _chatml(_in_order("<image>"))

QWEN3_5 = _thinking(_QWEN_PARTS)

MINICPM_V = _thinking(_in_order("<|image_pad|>", "<|video_pad|>", between="\n"))

GEMMA4 = (
    "{{ bos_token }}"
    + _TURNS
    + r"{{ '<|turn>' ~ ('model' if turn.role == 'assistant' else turn.role) ~ '\n' }}"
    + _in_order("<|image|>", "<|video|>", text="part.text | trim")
    + _text("<turn|>\n")
    + _asking("<|turn>model\n")
)

# A turn's pictures come before its text.
PADDLEOCR_VL = (
    "<|begin_of_sentence|>"
    + _TURNS
    + "{% if turn.role == 'system' %}"
    + _each("text", r"{{ part.text ~ '\n' }}")
    + "{% else %}{{ turn.role | capitalize }}: "
    + _each("image", "<|IMAGE_START|><|IMAGE_PLACEHOLDER|><|IMAGE_END|>")
    + _each("text", "{{ part.text }}")
    + r"{{ '\n' if turn.role == 'user' else eos_token }}{% endif %}"
    + _asking("Assistant: ")
)

# The real default system prompt is long, and has the day's date. It has no generation prompt.
MISTRAL3 = (
    "{{ bos_token }}{% set system = messages[0] if messages[0].role == 'system' %}"
    + "[SYSTEM_PROMPT]{{ system.content[0].text if system else 'Be helpful.' }}[/SYSTEM_PROMPT]"
    + "{% for turn in (messages[1:] if system else messages) %}"
    + "{% if turn.role == 'user' %}[INST]"
    + _in_order("[IMG]")
    + "[/INST]{% elif turn.role == 'assistant' %}{{ turn.content[0].text ~ eos_token }}"
    + "{% else %}{{ raise_exception('Unknown role') }}{% endif %}{% endfor %}"
)
