"""Small models with random weights, saved with the sample tokenizer, in place of pretrained ones."""

import torch
import transformers
from transformers import BertConfig, GPT2Config, LlamaConfig, T5Config

import padloom
from padloom.demo import SAMPLES

QUIET = {"output_dir": "out", "save_strategy": "no", "disable_tqdm": True}
SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def base(kind="BertModel", folder="base", **options):
    """It has no dropout, so that runs can be compared."""
    tokenizer = padloom.load_tokenizer(SAMPLES / "tokenizer")
    options = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id} | options
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.sep_token_id}
    if kind.startswith("Bert"):
        config = BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0, **SIZES | options)
    elif kind.startswith("Llama"):
        config = LlamaConfig(**SIZES | ends | options)
    elif kind.startswith("GPT2"):
        config = GPT2Config(n_embd=32, n_layer=1, n_head=2, **ends | options)
    else:
        config = T5Config(d_model=64, d_kv=16, d_ff=64, num_layers=1, num_heads=4, dropout_rate=0, **ends | options)
        config.decoder_start_token_id = tokenizer.pad_token_id
    torch.manual_seed(0)
    getattr(transformers, kind)(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def reviews(model="base", **options):
    return padloom.load_dataset("sentence", data_dir=SAMPLES / "sentence", tokenizer=model, **options)


def trained(splits, model, folder="model", **arguments):
    """The trainer, after it has saved its model in `folder`."""
    trainer = padloom.make_trainer(splits, model, **QUIET | {"learning_rate": 3e-3} | arguments)
    trainer.train()
    trainer.save_model(folder)
    return trainer


def assert_same_weights(first, second, atol=1e-5):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=atol, rtol=0)
