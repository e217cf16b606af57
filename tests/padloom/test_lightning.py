import json
import subprocess
import sys

import lightning
import pytest
import torch
from lightning.pytorch.cli import LightningCLI
from transformers import BertConfig, BertForSequenceClassification

import padloom
from collators import SentenceCollator
from padloom.demo import SAMPLES
from padloom.lightning import DataModule
from tests.helpers import sample, write
from tests.training_job import Lit

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": False}


class Classifier(lightning.LightningModule):
    def __init__(self, vocab_size: int = 186):
        super().__init__()
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
        self.model = BertForSequenceClassification(BertConfig(vocab_size=vocab_size, **sizes))

    def training_step(self, batch):
        return self.model(**batch).loss

    def validation_step(self, batch):
        self.log("loss", self.model(**batch).loss, batch_size=len(batch["labels"]))

    def predict_step(self, batch):
        return [ids[mask == 1].tolist() for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)]

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 3e-3)


def test_fit_validate_and_predict_on_real_files(real, mbert):
    lightning.seed_everything(0)
    data = DataModule("sentence", data_dir=real / "fewclue_eprstmt", tokenizer=mbert, eval_batch_size=64)
    model, trainer = Classifier(len(mbert)), lightning.Trainer(max_epochs=6, **QUIET)
    trainer.fit(model, data)
    assert trainer.global_step == 60
    (result,) = trainer.validate(model, data, verbose=False)
    collator = SentenceCollator(mbert)
    losses = {
        name: model.eval().model(**collator(data.dataset[name].to_list())).loss.item()
        for name in ("train", "validation")
    }
    assert losses["train"] < 0.6 and result["loss"] == pytest.approx(losses["validation"], rel=1e-4)
    texts = [json.loads(line)["sentence"] for line in (real / "fewclue_eprstmt/test.json").read_text().splitlines()]
    assert [row for batch in trainer.predict(model, data) for row in batch] == mbert(texts)["input_ids"]


@pytest.mark.slow
@pytest.mark.parametrize("limit", [{"max_epochs": 3}, {"max_steps": 15}])
@pytest.mark.parametrize("stop", [2, 5, 7])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_run_that_max_steps_ended_resumes_with_the_next_batch(streaming, stop, limit):
    write("train.csv", "sentence,label\n" + "".join(f"row {n},{n % 2}\n" for n in range(10)))

    def fit(checkpoint=None, **settings):
        data = DataModule("sentiment", data_files="train.csv", batch_size=2, options={"streaming": streaming})
        model, trainer = Lit(), lightning.Trainer(**QUIET | {"enable_checkpointing": True} | settings)
        trainer.fit(model, data, ckpt_path=checkpoint)
        return model.model.seen, trainer.checkpoint_callback.best_model_path

    unbroken, _ = fit(**limit)
    before, checkpoint = fit(max_steps=stop)
    assert len(unbroken) == 15 and before + fit(checkpoint, **limit)[0] == unbroken


def test_the_command_line_of_lightning(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py"])
    data = {"path": "sentence", "data_dir": str(SAMPLES / "sentence"), "tokenizer": str(SAMPLES / "tokenizer")}
    write("config.yaml", json.dumps({"data": data | {"options": {"max_length": 5}}, "trainer": QUIET}))
    arguments = ["fit", "--config=config.yaml", "--data.batch_size=100", "--trainer.max_epochs=1"]
    cli = LightningCLI(Classifier, DataModule, args=arguments, save_config_callback=None)
    assert cli.trainer.global_step == -(-len(sample("sentence")["train"]) // 100)
    assert next(iter(cli.datamodule.test_dataloader()))["input_ids"].shape == (8, 5)


def test_an_export_and_a_missing_split():
    padloom.export(sample("hbert"), "pages")
    data = DataModule("pages", batch_size=2)
    data.setup("fit")
    assert next(iter(data.train_dataloader()))["token_input_ids"].shape[::2] == (2, 32)
    assert data.val_dataloader() == []
    with pytest.raises(ValueError, match="no test split"):
        data.predict_dataloader()


@pytest.mark.slow
def test_a_missing_extra_prints_its_install_command():
    program = "import sys; sys.modules['lightning'] = None; import padloom.lightning"
    assert (
        "pip install '.[lightning]'"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
