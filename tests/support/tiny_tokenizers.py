"""Small real tokenizers, of the kinds that each family of models uses. All of them can encode any text."""

import io
import json
from pathlib import Path
from typing import Any

import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

COMMON_WORDS = """
the of and to a in is you that it he was for on are as with his they I at be this have from or one had by word but
not what all were we when your can said there use an each which she do how their if will up other about out many then
them these so some her would make like him into time has look two more write go see number no way could people my than
first water been call who its now find long down day did get come made may part over new sound take only little work
know place year live me back give most very after thing our just name good sentence man think say great where help
through much before line right too mean old any same tell follow came want show also around form three small set put
end does another well large must big even such because turn here why ask went read need land different home us move
try kind hand picture again change off play air away point page answer found study still learn should world explain
The It In What How Write A You user assistant system model helpful question story short phone function return 12 2024
"""
CORPUS = [COMMON_WORDS.replace("\n", " "), "Yes, no. Why?\n\nIt's  done...\n    x = 100"]

_LETTERS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SPLIT_PATTERNS = {"qwen2": _LETTERS + r"\p{N}" + _REST, "llama-bpe": _LETTERS + r"\p{N}{1,3}" + _REST}
SPLIT_PATTERNS["dbrx"] = SPLIT_PATTERNS["lfm2"] = SPLIT_PATTERNS["llama-bpe"]


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def chat_template(start: str, end: str, assistant: str = "assistant") -> str:
    return (
        "{% for message in messages %}"
        f"{{{{ '{start}' + message['role'] + '\\n' + message['content'] + '{end}\\n' }}}}"
        "{% endfor %}\n"
        f"{{% if add_generation_prompt %}}{{{{ '{start}{assistant}\\n' }}}}{{% endif %}}"
    )


def byte_level_tokenizer(kind: str, model: Any) -> Any:
    """`kind` is llama.cpp's name for the pre-tokenizer: smollm, qwen2, llama-bpe, dbrx, lfm2 or gpt-2."""
    tokenizer = Tokenizer(model)
    if kind in SPLIT_PATTERNS:
        behavior = "removed" if kind == "dbrx" else "isolated"
        split = pre_tokenizers.Split(Regex(SPLIT_PATTERNS[kind]), behavior, invert=kind == "dbrx")
        steps = [split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    else:
        steps = [pre_tokenizers.Digits(individual_digits=True)] if kind == "smollm" else []
        steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps) if len(steps) > 1 else steps[0]
    if kind == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def write_byte_level(folder: Path, kind: str) -> list[str]:
    """Writes tokenizer.json and its settings, and returns the text of each token."""
    tokenizer = byte_level_tokenizer(kind, models.BPE(ignore_merges=kind == "llama-bpe"))
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    if kind in ("llama-bpe", "lfm2"):
        first = ("<|endoftext|>", tokenizer.token_to_id("<|endoftext|>"))
        tokenizer.post_processor = processors.TemplateProcessing("<|endoftext|> $A", special_tokens=[first])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|endoftext|>",
        "eos_token": "<|im_end|>",
        "chat_template": chat_template("<|im_start|>", "<|im_end|>"),
    }
    write_json(folder / "tokenizer_config.json", settings)
    return [tokenizer.decode([token], skip_special_tokens=False) for token in range(tokenizer.get_vocab_size())]


def write_sentencepiece(folder: Path, kind: str) -> list[str]:
    """`kind` is gemma, which puts no space before a text, or llama-spm. Returns the text of each token."""
    gemma = kind == "gemma"
    bos, eos = ("<bos>", "<eos>") if gemma else ("<s>", "</s>")
    start, end = ("<start_of_turn>", "<end_of_turn>") if gemma else ("<|im_start|>", "<|im_end|>")
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=proto,
        model_type="bpe",
        vocab_size=800,
        byte_fallback=True,
        bos_piece=bos,
        eos_piece=eos,
        user_defined_symbols=[start, end],
        add_dummy_prefix=not gemma,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(proto.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    pieces = [model.id_to_piece(token) for token in range(model.vocab_size())]
    settings = {
        "add_bos_token": True,
        "add_eos_token": False,
        "bos_token": bos,
        "eos_token": end,
        "unk_token": "<unk>",
        "added_tokens_decoder": {
            str(pieces.index(text)): {"content": text, "special": True} for text in ["<unk>", bos, eos, start, end]
        },
        "chat_template": chat_template(start, end, "model" if gemma else "assistant"),
    }
    write_json(folder / "tokenizer_config.json", settings)
    return [piece.replace("▁", " ") for piece in pieces]
